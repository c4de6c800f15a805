"""From a scanner's deep pixels to the eight bits that encoders take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

OUTLIERS = 1e-4
"""The share of pixels that may be hot, or a burned-in mark, without setting the scale for the rest."""


def brightest(pixels: NDArray[Any]) -> float:
    return float(np.quantile(pixels, 1 - OUTLIERS, method="higher"))


def eight_bits(levels: NDArray[Any]) -> Image.Image:
    """0 is black and 1 is white."""
    return Image.fromarray(np.rint(np.clip(levels, 0, 1) * 255).astype(np.uint8))


def scaled_by_depth(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips. Scanners often fill only 10, 12 or 14 of a file's 16 bits."""
    pixels = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    pixels -= min(-brightest(-pixels), 0)
    peak = brightest(pixels)
    depths = (1,) if image.mode == "F" else (1, 8, 10, 12, 14, 16)
    return eight_bits(pixels / next((2**bits - 1 for bits in depths if peak < 2**bits - 0.5), peak))
