"""Baselines that train the image encoder: a linear head, and those of the encoder's weights that change."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from adacbm.config import RunConfig
from adacbm.encoders.lora import add_lora
from adacbm.encoders.protocol import Encoder
from adacbm.models.base import Shape
from adacbm.models.probes import Probe
from adacbm.sections import LoraSettings


class Tuned(Probe):
    """Like any model it maps embeddings to logits, but only those of an encoder that has its weights."""

    sample: Tensor
    """The trained encoder's embedding of a fixed image, by which a wrong copy of the encoder shows."""

    def __init__(self, config: RunConfig, shape: Shape) -> None:
        super().__init__(shape)
        self._config = config
        self.encoder = nn.ParameterDict()
        self.register_buffer("sample", torch.zeros(shape.width))

    def unfreeze(self, encoder: Encoder) -> None:
        encoder.image_side.requires_grad_(True)

    def share_weights_with(self, encoder: Encoder) -> None:
        """From then on, to train or load this model is to change that encoder."""
        self.unfreeze(encoder)
        named = encoder.image_side.named_parameters()
        self.encoder = nn.ParameterDict(
            {name.replace(".", "/"): weight for name, weight in named if weight.requires_grad}
        )

    def make_room_for(self, stored: Mapping[str, Tensor]) -> None:
        """So that a checkpoint loads before its encoder does."""
        own = {
            name.removeprefix("encoder."): one for name, one in stored.items() if name.startswith("encoder.")
        }
        self.encoder = nn.ParameterDict(own)


class Lora(Tuned):
    def unfreeze(self, encoder: Encoder) -> None:
        settings = self._config[LoraSettings]
        add_lora(encoder, settings.rank, settings.alpha)
