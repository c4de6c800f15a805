"""What a model's decisions rest on, found by overwriting the responses of each image's top concepts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adacbm.evaluation.responses import Array

CARRIED = 0.9
PRESENT, ABSENT = 95, 5
"""The percentiles of a concept's responses that a correction sets, as in Koh et al. (2020)."""
_STEPS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 200)


class Decisions:
    """`responses` is images × concepts, `usual` their training mean. The rest is the model's head."""

    def __init__(self, responses: Array, usual: Array, weights: Array, offsets: Array, bias: Array) -> None:
        self._responses, self._usual = responses, usual
        self._weights, self._offsets, self._bias = weights, offsets, bias
        self.logits = self._logits(responses)
        first, second = np.argsort(-self.logits, axis=1, kind="stable").T[:2]
        self.sizes = abs((responses - usual) * (weights.T[first] - weights.T[second]))
        """Of each concept's share, as `Explanation.contrast` has it."""
        # Those of the other classes have no share, and follow by how much they move any logit.
        self._order = np.lexsort((-abs(responses - usual) * abs(weights).max(axis=1), -self.sizes))

    def concepts_carrying(self) -> NDArray[np.int64]:
        """For each image, the fewest concepts that hold `CARRIED` of the summed sizes of its shares."""
        running = np.take_along_axis(self.sizes, self._order, axis=1).cumsum(axis=1)
        counts: NDArray[np.int64] = (running < CARRIED * running[:, -1:]).sum(axis=1) + (running[:, -1] > 0)
        return counts

    def removal(self, labels: NDArray[np.int64]) -> dict[str, dict[int, float]]:
        """Accuracy by the number of concepts, for each way to take them away."""
        at_random = np.random.default_rng(0).permuted(self._order, axis=1)
        return {
            "excluded": self._curve(-self._offsets, self._order, labels),
            "usual": self._curve(self._usual, self._order, labels),
            "random": self._curve(self._usual, at_random, labels),
        }

    def correction(
        self, labels: NDArray[np.int64], truths: Sequence[NDArray[Any] | None]
    ) -> dict[int, float]:
        """The same as the top concepts whose attribute is known are set right. Empty if none is."""
        truth = np.stack([np.full(len(labels), np.nan) if one is None else one for one in truths], axis=1)
        if not (known := ~np.isnan(truth)).any():
            return {}
        high, low = np.percentile(self._responses, [PRESENT, ABSENT], axis=0)
        right = np.where(known, np.where(truth == 1, high, low), self._responses)
        known_first = np.argsort(~np.take_along_axis(known, self._order, axis=1), axis=1, kind="stable")
        return self._curve(right, np.take_along_axis(self._order, known_first, axis=1), labels)

    def _curve(self, values: Array, order: NDArray[np.intp], labels: NDArray[np.int64]) -> dict[int, float]:
        ranks, total = order.argsort(axis=1), order.shape[1]
        steps = [*(step for step in _STEPS if step < total), total]
        changed = (self._logits(np.where(ranks < step, values, self._responses)) for step in steps)
        return {
            step: float(np.mean(z.argmax(axis=1) == labels)) for step, z in zip(steps, changed, strict=True)
        }

    def _logits(self, responses: Array) -> Array:
        return (responses + self._offsets) @ self._weights + self._bias
