"""Checks on meaning: whether a concept's score follows its phrase, and the attribute that the phrase names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from adacbm.evaluation.responses import Array, Responses


def check_concepts(
    responses: Responses, labels: NDArray[np.int64], truths: Sequence[NDArray[Any] | None]
) -> dict[str, Array]:
    """A figure for each concept, by the metric's name; NaN where it is undefined.

    `truths` has each concept's attribute for every image (1, 0, or NaN for unknown), or None.
    """
    classes = [labels == label for label in np.unique(labels)]
    columns: defaultdict[str, list[float]] = defaultdict(list)
    for adapted, frozen in responses.blocks():
        its_truths = truths[len(columns["agreement"]) :][: len(adapted)]
        columns["agreement"].extend(_spearman(adapted, frozen))
        within = np.array([_spearman(adapted[:, own], frozen[:, own]) for own in classes])
        columns["agreement_within_class"].extend(map(defined_mean, within.T))
        if all(truth is None for truth in truths):
            continue
        for name, rows in (("attribute_auroc", adapted), ("frozen_attribute_auroc", frozen)):
            for scores, truth in zip(rows, its_truths, strict=True):
                truth = np.full(len(labels), np.nan) if truth is None else truth
                columns[name].append(_auroc(scores, truth))
                within_each = (_auroc(scores[own], truth[own]) for own in classes)
                columns[f"{name}_within_class"].append(defined_mean(within_each))
    return {name: np.array(column) for name, column in columns.items()}


def truths_of(attributes: Iterable[str], known: Mapping[str, NDArray[Any]]) -> list[NDArray[Any] | None]:
    return [known.get(attribute) for attribute in attributes]


def defined_mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan


def _spearman(first: Array, second: Array) -> Array:
    """Row by row."""
    a, b = (rankdata(rows, axis=1) - (rows.shape[1] + 1) / 2 for rows in (first, second))
    with np.errstate(invalid="ignore"):
        rho: Array = (a * b).sum(axis=1) / np.sqrt((a**2).sum(axis=1) * (b**2).sum(axis=1))
    return rho


def _auroc(scores: Array, truth: NDArray[Any]) -> float:
    positive, negative = scores[truth == 1], np.sort(scores[truth == 0])
    if not (len(positive) and len(negative)):
        return np.nan
    below, up_to = (np.searchsorted(negative, positive, side) for side in ("left", "right"))
    return float((below + up_to).mean() / 2 / len(negative))
