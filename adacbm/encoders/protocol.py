"""What we need of a frozen encoder, whichever library it comes from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch
from PIL.Image import Image


class Encoder(Protocol):
    """Embeddings are raw: not normalised, and with no prompt around a phrase."""

    model: torch.nn.Module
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
