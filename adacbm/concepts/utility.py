"""The paper's selection: the most discriminative phrases that do not repeat each other."""

import numpy as np
from numpy.typing import NDArray

from adacbm.concepts.candidates import Candidates
from adacbm.config import RunConfig, UtilitySettings

GAMMA_STEP = 0.1


def by_utility(candidates: Candidates, config: RunConfig, seed: int) -> list[int]:
    settings = config[UtilitySettings]
    return [
        int(phrases[pick])
        for phrases, correlation in zip(candidates.by_class, candidates.correlations, strict=True)
        for pick in _pick(candidates.utility[phrases], correlation, settings.k, settings.gamma)
    ]


def _pick(utility: NDArray[np.float64], correlation: NDArray[np.float64], k: int, gamma: float) -> list[int]:
    remaining = np.argsort(-utility, kind="stable")  # An undefined utility comes last.
    k = min(k, len(remaining))
    picks: list[int] = []
    while len(picks) < k:
        best, others = remaining[0], remaining[1:]
        picks.append(int(best))
        similarity = np.abs(np.nan_to_num(correlation[best, others]))
        while len(remaining := others[similarity <= gamma]) < k - len(picks):
            gamma += GAMMA_STEP
    return picks
