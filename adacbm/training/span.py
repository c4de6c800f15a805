"""The text adapter's first layer under SGD, at a cost of concepts² × d a step in place of 2 × concepts × d².

Its input T never changes, so each gradient Dᵀ T of its weight lies in the span of T, and the weight stays
W = c W₀ + Aᵀ T. SGD on A and c, with the gradients D and 0, is then exactly SGD on W, with momentum and decay.
"""

import torch
from torch import Tensor


class SpanLayer:
    def __init__(self, initial: Tensor, concepts: Tensor) -> None:
        """Both are stacked over the seeds."""
        self._initial, self._concepts = initial.detach(), concepts
        self._initial_outputs, self._gram = concepts @ self._initial.mT, concepts @ concepts.mT
        self._a = torch.zeros_like(concepts, requires_grad=True)
        self._decay = concepts.new_ones((), requires_grad=True)
        self.parameters = [self._a, self._decay]

    def outputs(self) -> Tensor:
        """T Wᵀ."""
        with torch.no_grad():
            value = (self._initial_outputs * self._decay).baddbmm_(self._gram, self._a)
        self._decay.grad = torch.zeros_like(self._decay)
        return value + (self._a - self._a.detach())  # Adds nothing, and hands A the gradient D.

    def weight(self) -> Tensor:
        return torch.baddbmm(self._decay * self._initial, self._a.mT, self._concepts)
