"""Image files as they come, read into plain RGB."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from adacbm.data.dataset import Example, Images

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MAX_MEGAPIXELS = 200

# Pillow warns above this many pixels, and refuses twice as many before it decodes any.
Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * 10**6 // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "__pycache__", "@eaDir"))


def files_under(folder: Path) -> list[str]:
    """Every file that is not hidden, at any depth, as a sorted list of relative paths with forward slashes."""
    found: list[str] = []

    def visit(current: Path, prefix: str, ancestors: frozenset[Path]) -> None:
        if (real := current.resolve()) in ancestors:
            return
        with os.scandir(current) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                if entry.is_dir():
                    visit(Path(entry.path), f"{prefix}{entry.name}/", ancestors | {real})
                else:
                    found.append(prefix + entry.name)

    visit(folder, "", frozenset())
    return sorted(found)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def image_stem(path: str) -> str:
    """A file's name without its folders and its extension. An id such as `1.2.840` keeps its dots."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if is_image(name) else name


def images_under(folder: Path) -> list[str]:
    return [name for name in files_under(folder) if is_image(name)]


def images_in(folder: Path) -> Images:
    """The content of a dataset whose ids are paths under `folder`."""
    return images_at(lambda example: folder / example.id)


def images_at(file: Callable[[Example], Path]) -> Images:
    return Images(lambda example: read_image(file(example)), file)


def read_image(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=("BMP", "JPEG", "PNG", "TIFF", "WEBP")) as stored:
            return as_plain_rgb(stored)
    except Image.DecompressionBombError as error:
        raise ValueError(f"over the limit of {MAX_MEGAPIXELS} megapixels") from error
    except UnidentifiedImageError as error:
        raise ValueError("not a JPEG, PNG, TIFF, BMP or WebP image") from error


def as_plain_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips. Scanners often fill only 10, 12 or 14 of a file's 16 bits."""
    pixels = np.nan_to_num(np.asarray(image, dtype=np.float32))
    pixels -= min(pixels.min(), 0)
    brightest = float(pixels.max())
    white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if brightest < 2**bits - 0.5), brightest)
    return Image.fromarray(np.rint(pixels * (255 / max(white, brightest))).astype(np.uint8))
