"""Baselines with no concepts: a linear head on the frozen embedding, with an adapter before it or without."""

from collections.abc import Mapping

from torch import Tensor, nn

from adacbm.config import RunConfig
from adacbm.models.adapters import build_adapter
from adacbm.models.base import Shape


class Probe(nn.Module):
    def __init__(self, shape: Shape, image_adapter: nn.Module | None = None) -> None:
        super().__init__()
        self.image_adapter = image_adapter or nn.Sequential()
        self.head = nn.Linear(shape.width, shape.classes)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.image_adapter(x))
        return logits

    def stacked_head(self, stacks: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        return stacks["head.weight"], stacks["head.bias"][..., None]


def linear(config: RunConfig, shape: Shape) -> Probe:
    return Probe(shape)


def mlp(config: RunConfig, shape: Shape) -> Probe:
    return Probe(shape, build_adapter(config, shape.width))
