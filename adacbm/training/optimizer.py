"""torch's fused SGD and AdamW, called as functions.

Its `Optimizer` classes would add a fifth to a small step, and the import of its compiler to each worker.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from adacbm.sections import TrainSettings

MOMENTUM = 0.9
_SGD = {"momentum": MOMENTUM, "dampening": 0.0, "nesterov": False}
_ADAMW = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}


class Group(NamedTuple):
    weights: list[Tensor]
    lr: float


class Optimizer:
    """A step changes tensors in place and reads none on the host, so that a CUDA graph can replay it."""

    def __init__(self, group: Group, settings: TrainSettings) -> None:
        self.weights, self._initial_lr, self._settings = group.weights, group.lr, settings
        device = self.weights[0].device
        # CUDA's kernels take a single-precision rate alone.
        self._lr = torch.tensor(group.lr, dtype=torch.float if device.type == "cuda" else torch.double).to(
            device
        )
        self.states = [self._initial_state(weight) for weight in self.weights]

    def scale_lr(self, factor: float) -> None:
        self._lr.fill_(self._initial_lr * factor)

    def clear_gradients(self) -> None:
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        rows = zip(self.weights, self.states, strict=True)
        if not (used := [(weight, weight.grad, *state) for weight, state in rows if weight.grad is not None]):
            return
        weights, gradients, *state = map(list, zip(*used, strict=True))
        common = {
            "lr": self._lr,
            "weight_decay": self._settings.weight_decay,
            "maximize": False,
            "fused": True,
        }
        if self._settings.optimizer == "sgd":
            sgd(weights, gradients, *state, **common, **_SGD)  # type: ignore[arg-type]
        else:
            means, squares, steps = state
            adamw(weights, gradients, means, squares, [], steps, **common, **_ADAMW)  # type: ignore[arg-type]

    def _initial_state(self, weight: Tensor) -> list[Tensor]:
        """SGD's velocity; or AdamW's two moments, and its count of steps."""
        if self._settings.optimizer == "sgd":
            return [torch.zeros_like(weight)]
        return [torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros((), dtype=torch.float)]
