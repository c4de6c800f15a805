"""Losses: each is registered as `loss(step, config)`, which gives one number for a batch."""

from dataclasses import dataclass

import torch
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


def drift(adapted: Tensor, frozen: Tensor, labels: Tensor, classes: int) -> Tensor:
    """The anchor's term: 1 − the concepts' mean Pearson r between the two responses, within the classes.

    An r that is undefined is left out. No shape depends on a value, so the host never waits.
    """
    members = (labels[:, None] == torch.arange(classes, device=labels.device)).float()
    averages = (members / members.sum(dim=0).clamp_min(1)).T
    ours, theirs = (responses - members @ (averages @ responses) for responses in (adapted, frozen))
    spreads = (ours**2).sum(dim=0) * (theirs**2).sum(dim=0)
    is_defined = spreads > 0
    r = (ours * theirs).sum(dim=0) * torch.where(is_defined, spreads, 1).rsqrt()
    return ((1 - r) * is_defined).sum() / is_defined.sum().clamp_min(1)
