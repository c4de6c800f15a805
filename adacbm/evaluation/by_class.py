"""Who is taken for whom: a confusion matrix, and each class's figures from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def confusion_matrix(logits: NDArray[Any], labels: NDArray[np.int64]) -> list[list[int]]:
    """Rows are the true classes."""
    classes = logits.shape[1]
    counts = np.bincount(labels * classes + logits.argmax(axis=1), minlength=classes**2)
    matrix: list[list[int]] = counts.reshape(classes, classes).tolist()
    return matrix


def class_figures(confusion: list[list[int]], label: int) -> dict[str, float | None]:
    """A figure that is undefined is `None`."""
    hits, images = confusion[label][label], sum(confusion[label])
    named, others = sum(row[label] for row in confusion), sum(map(sum, confusion)) - images
    return {
        "sensitivity": hits / images if images else None,
        "specificity": 1 - (named - hits) / others if others else None,
        "precision": hits / named if named else None,
        "images": images,
    }
