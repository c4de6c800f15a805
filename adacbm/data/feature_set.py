"""What training sees of a dataset: embeddings and class numbers, with no image and no name of one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adacbm.data.splits import SplitDataset


@dataclass(frozen=True, eq=False)
class Labelled:
    features: NDArray[np.floating[Any]]
    labels: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class FeatureSet:
    classes: tuple[str, ...]
    splits: Mapping[str, Labelled]

    @classmethod
    def of(cls, data: SplitDataset, embeddings: Mapping[str, NDArray[Any]]) -> "FeatureSet":
        number = {name: position for position, name in enumerate(data.dataset.classes)}
        splits = {
            split: Labelled(
                np.stack([embeddings[example.digest] for example in examples]),
                np.array([number[example.label] for example in examples], dtype=np.int64),
            )
            for split, examples in data.parts.items()
        }
        return cls(data.dataset.classes, splits)
