"""Metrics under many weightings of the same images at once, as a bootstrap needs them. With numpy alone.

One that is undefined is NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FROM_CONFUSION = ("accuracy", "balanced_accuracy", "macro_f1", "kappa")
FROM_PREDICTIONS = (*FROM_CONFUSION, "auroc", "loss")


@np.errstate(invalid="ignore", divide="ignore")
def from_confusion(name: str, confusion: Array) -> Array:
    """The last two axes are the true and the predicted class. For `kappa`, classes are in order of grade."""
    actual, named = confusion.sum(axis=-1), confusion.sum(axis=-2)
    hits, images = confusion.diagonal(axis1=-2, axis2=-1), actual.sum(axis=-1)
    if name == "accuracy":
        return np.asarray(hits.sum(axis=-1) / images)
    if name == "kappa":
        grades = np.arange(confusion.shape[-1])
        cost = (grades[:, None] - grades) ** 2
        by_chance = (actual @ cost * named).sum(axis=-1) / images
        return np.asarray(1 - (confusion * cost).sum(axis=(-2, -1)) / by_chance)
    by_class = hits / actual if name == "balanced_accuracy" else 2 * hits / (actual + named)
    return _mean_where(by_class, actual > 0)


@np.errstate(invalid="ignore", divide="ignore")
def weighted(name: str, logits: Array, labels: Array, weights: Array) -> Array:
    """A value for each row of `weights`, which has a column for each image."""
    classes = logits.shape[1]
    if name == "loss":
        losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]
        return np.asarray(weights @ losses / weights.sum(axis=1))
    if name == "auroc":
        by_class = np.stack([_auroc(logits, labels, label, weights) for label in np.unique(labels)], axis=-1)
        return _mean_where(by_class, np.isfinite(by_class))
    confusion = np.zeros((len(weights), classes**2))
    outcomes = labels * classes + logits.argmax(axis=1)
    confusion[:, np.unique(outcomes)] = _sums_by(outcomes, weights)
    return from_confusion(name, confusion.reshape(-1, classes, classes))


def _auroc(logits: Array, labels: Array, label: int, weights: Array) -> Array:
    log_odds = logits[:, label] - np.logaddexp.reduce(np.delete(logits, label, axis=1), axis=1)
    positives, negatives = (_sums_by(log_odds, weights * side) for side in (labels == label, labels != label))
    beaten = negatives.cumsum(axis=1) - negatives / 2
    return np.asarray((positives * beaten).sum(axis=1) / (positives.sum(axis=1) * negatives.sum(axis=1)))


def _sums_by(keys: Array, weights: Array) -> Array:
    """A column for each distinct key, in rising order."""
    order = keys.argsort()
    _, starts = np.unique(keys[order], return_index=True)
    return np.add.reduceat(weights[:, order], starts, axis=1)


def _mean_where(values: Array, counts: Array) -> Array:
    return np.asarray(np.where(counts, values, 0).sum(axis=-1) / counts.sum(axis=-1))
