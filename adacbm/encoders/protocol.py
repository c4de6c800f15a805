"""What we need of an encoder, whichever library it comes from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch
from PIL.Image import Image, effect_mandelbrot


class Encoder(Protocol):
    """Embeddings are raw: not normalised, and with no prompt around a phrase."""

    model: torch.nn.Module
    image_side: torch.nn.ModuleDict
    """The modules of `model` that `embed_pixels` uses."""
    repository: str | None
    """On the Hugging Face hub, if the weights came from there."""

    def preprocess(self, image: Image) -> torch.Tensor: ...

    def tokenize(self, phrases: Sequence[str]) -> dict[str, torch.Tensor]:
        """Pads and truncates to the encoder's context length."""

    def truncates(self, phrase: str) -> bool: ...

    def embed_pixels(self, pixels: torch.Tensor) -> torch.Tensor: ...

    def embed_tokens(self, tokens: dict[str, torch.Tensor]) -> torch.Tensor: ...

    def save(self, folder: Path) -> None:
        """In its library's own layout."""


def embed_sample(encoder: Encoder) -> torch.Tensor:
    """Of a fixed image, to compare two copies of an encoder by. It is not square, so it also tries the crop."""
    image = effect_mandelbrot((320, 240), (-2, -1, 1, 1), 20).convert("RGB")
    device = next(encoder.image_side.parameters()).device
    return encoder.embed_pixels(encoder.preprocess(image)[None].to(device))[0]
