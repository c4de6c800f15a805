"""A plugin with one part of each kind. examples/my_ideas.yaml sweeps over them."""

import numpy as np
import torch
from torch import Tensor, nn

from adacbm import plugin


class BottleneckSettings(plugin.Settings):
    prefix = "bottleneck."
    width: int = plugin.setting(64, minimum=1)


@plugin.adapter("bottleneck", BottleneckSettings)
def bottleneck(config: plugin.RunConfig, width: int) -> nn.Module:
    """Squeezes the embedding through a few dimensions."""
    narrow = config[BottleneckSettings].width
    return nn.Sequential(nn.Linear(width, narrow), nn.GELU(), nn.Linear(narrow, width))


class FocalSettings(plugin.Settings):
    prefix = "focal."
    gamma: float = plugin.setting(2.0, minimum=1)


@plugin.loss("focal", FocalSettings)
def focal(step: plugin.Step, config: plugin.RunConfig) -> Tensor:
    """Counts an image the less, the surer the model is of its class."""
    losses = nn.functional.cross_entropy(step.logits, step.labels, reduction="none")
    doubt: Tensor = (1 - torch.exp(-losses)) ** config[FocalSettings].gamma
    return (doubt * losses).mean()


@plugin.selection("shortest")
def shortest(candidates: plugin.Candidates, config: plugin.RunConfig, seed: int) -> list[int]:
    """Each class's k phrases with the fewest letters."""
    lengths = np.array([len(concept.phrase) for concept in candidates.concepts])
    ranked = (own[np.argsort(lengths[own], kind="stable")] for own in candidates.by_class)
    return [position for own in ranked for position in own[: config[plugin.CountSettings].count]]


@plugin.model("dense", concepts=True)
class Dense(plugin.ConceptModel):
    """A bottleneck with no adapter, in which every concept may speak for or against every class."""

    def __init__(self, config: plugin.RunConfig, shape: plugin.Shape) -> None:
        super().__init__(shape)
        self.weights = nn.Parameter(shape.mask.clone())
        self.bias = nn.Parameter(torch.zeros(shape.classes))

    def head(self) -> plugin.Head:
        return plugin.Head(self.weights, self.weights.new_zeros(len(self.weights)), self.bias)
