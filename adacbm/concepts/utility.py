"""The paper's selection: the most discriminative phrases that do not repeat each other."""

import numpy as np
from numpy.typing import NDArray

from adacbm.concepts.candidates import Candidates
from adacbm.concepts.selection import Selection
from adacbm.config import RunConfig
from adacbm.sections import UtilitySettings

GAMMA_STEP = 0.1


def by_utility(candidates: Candidates, config: RunConfig, seed: int) -> Selection:
    settings = config[UtilitySettings]
    chosen, dropped = [], {}
    for phrases, correlation in zip(candidates.by_class, candidates.correlations, strict=True):
        picks, repeated = _pick(candidates.utility[phrases], correlation, settings.count, settings.gamma)
        chosen += phrases[picks].tolist()
        for at in sorted(set(range(len(phrases))).difference(picks)):
            if at in repeated:
                pick = candidates.concepts[phrases[repeated[at]]].phrase
                dropped[int(phrases[at])] = f"has r = {correlation[repeated[at], at]:.2f} with '{pick}'"
            else:
                dropped[int(phrases[at])] = "has less utility than each pick"
    return Selection(chosen, dropped)


def _pick(
    utility: NDArray[np.float64], correlation: NDArray[np.float64], k: int, gamma: float
) -> tuple[list[int], dict[int, int]]:
    """The picks, and for each phrase that was dropped the pick that it repeats."""
    remaining = np.argsort(-utility, kind="stable")  # An undefined utility comes last.
    k = min(k, len(remaining))
    picks: list[int] = []
    repeated: dict[int, int] = {}
    while len(picks) < k:
        best, others = int(remaining[0]), remaining[1:]
        picks.append(best)
        similarity = np.abs(np.nan_to_num(correlation[best, others]))
        while len(remaining := others[similarity <= gamma]) < k - len(picks):
            gamma += GAMMA_STEP
        repeated |= dict.fromkeys(others[similarity > gamma].tolist(), best)
    return picks, repeated
