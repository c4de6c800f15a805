"""LaBo's selection: phrases that tell classes apart, and that together cover their class's pool."""

import numpy as np
from numpy.typing import NDArray

from adacbm.concepts.candidates import Candidates, unit_rows
from adacbm.concepts.selection import Selection
from adacbm.config import RunConfig
from adacbm.sections import SubmodularSettings


def by_submodular(candidates: Candidates, config: RunConfig, seed: int) -> Selection:
    settings = config[SubmodularSettings]
    worth = settings.discriminability_weight * discriminability(candidates.class_means)
    chosen, dropped = [], {}
    for phrases in candidates.by_class:
        units = unit_rows(candidates.embeddings[phrases]).astype(np.float64)
        picks = _greedy(worth[phrases], settings.coverage_weight * (units @ units.T), settings.count)
        chosen += phrases[picks].tolist()
        for place, phrase in enumerate(phrases[np.argsort(-worth[phrases], kind="stable")].tolist(), start=1):
            dropped[phrase] = f"adds less than each pick (discriminability ranks {place} of {len(phrases)})"
    for phrase in chosen:
        del dropped[phrase]
    return Selection(chosen, dropped)


def discriminability(means: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each phrase, from the mean responses of phrases × classes."""
    if means.min() <= 0:  # The logarithm needs them positive, which SigLIP's are not.
        means = means - means.min() + (np.ptp(means) or 1)
    classes = means.shape[1]
    joint = means / (classes * means.sum(axis=0))
    terms = joint * np.log(classes * joint / joint.sum(axis=1, keepdims=True))
    return np.asarray(terms.sum(axis=1))


def _greedy(worth: NDArray[np.float64], coverage: NDArray[np.float64], k: int) -> list[int]:
    """Maximises the picks' worth plus, for each phrase of the pool, its greatest coverage by a pick."""
    covered = np.full(len(worth), -np.inf)
    picks: list[int] = []
    for _ in range(min(k, len(worth))):
        objective = worth + np.maximum(coverage, covered).sum(axis=1)
        objective[picks] = -np.inf
        picks.append(int(objective.argmax()))
        covered = np.maximum(covered, coverage[picks[-1]])
    return picks
