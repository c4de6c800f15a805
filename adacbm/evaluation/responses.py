"""A concept model's view of some images: each concept's response with the adapter and without."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from adacbm.evaluation.prediction import BATCH
from adacbm.models.base import ConceptModel, Head

Array: TypeAlias = NDArray[np.float64]
CONCEPTS_AT_ONCE = 256


@dataclass(frozen=True)
class Responses:
    """Held as factors, since images × concepts could fill the memory."""

    frozen_images: Tensor
    frozen_concepts: Tensor
    images: Tensor
    concepts: Tensor
    head: Head

    @classmethod
    @torch.no_grad()
    def of(cls, model: ConceptModel, features: Tensor) -> "Responses":
        images = torch.cat([model.adapt_images(batch) for batch in features.split(BATCH)])
        head = Head(*(part.detach() for part in model.head()))
        return cls(features, model.concepts, images, model.adapt_concepts().detach(), head)

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """The adapted and the frozen responses, as concepts × images, for some concepts at a time."""
        for ours, theirs in zip(
            self.concepts.split(CONCEPTS_AT_ONCE), self.frozen_concepts.split(CONCEPTS_AT_ONCE), strict=True
        ):
            yield _as_array(ours @ self.images.T), _as_array(theirs @ self.frozen_images.T)

    def words_fit(self) -> tuple[Array, Array]:
        """The slope and the intercept of each adapted response against the frozen one, by least squares."""
        slopes, intercepts = [], []
        for adapted, frozen in self.blocks():
            centred = frozen - frozen.mean(axis=1, keepdims=True)
            spread = (centred**2).sum(axis=1)
            slopes.append((centred * adapted).sum(axis=1) / np.where(spread > 0, spread, np.inf))
            intercepts.append(adapted.mean(axis=1) - slopes[-1] * frozen.mean(axis=1))
        return np.concatenate(slopes), np.concatenate(intercepts)

    def words_logits(self, slopes: Array, intercepts: Array) -> Array:
        """With that fit in each response's place."""
        scaled = self.frozen_concepts * self.concepts.new_tensor(slopes)[:, None]
        return self._logits(self.frozen_images, scaled, self.concepts.new_tensor(intercepts))

    def inhibited_logits(self) -> dict[str, Array]:
        """With each factor of ‖F(x)‖ · ‖G(t)‖ · cos in turn at 1."""
        norms = (side.norm(dim=1, keepdim=True) for side in (self.images, self.concepts))
        return {
            "image_norm": self._logits(normalize(self.images), self.concepts),
            "text_norm": self._logits(self.images, normalize(self.concepts)),
            "cosine": self._logits(*norms),
        }

    def _logits(self, images: Tensor, concepts: Tensor, shift: Tensor | float = 0) -> Array:
        weights, offsets, bias = self.head
        return _as_array(images @ (concepts.T @ weights) + (offsets + shift) @ weights + bias)


def _as_array(tensor: Tensor) -> Array:
    return tensor.cpu().double().numpy()
