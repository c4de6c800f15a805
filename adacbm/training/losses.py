"""Losses: each is registered as `loss(step, config)`, which gives one number for a batch."""

from dataclasses import dataclass

from torch import Tensor, nn

from adacbm.config import RunConfig


@dataclass(frozen=True)
class Step:
    model: nn.Module
    features: Tensor
    logits: Tensor
    labels: Tensor
    class_weights: Tensor | None


def cross_entropy(step: Step, config: RunConfig) -> Tensor:
    return nn.functional.cross_entropy(step.logits, step.labels, step.class_weights)
