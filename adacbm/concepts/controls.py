"""Selections that do not look at the images, to show what selecting is worth."""

from adacbm.concepts.candidates import Candidates
from adacbm.config import CountSettings, RunConfig
from adacbm.files import digest


def at_random(candidates: Candidates, config: RunConfig, seed: int) -> list[int]:
    """Each seed draws anew, so a cell's spread includes that of the draw."""

    def lot(position: int) -> str:
        concept = candidates.concepts[position]
        return digest([seed, concept.class_name, concept.phrase])

    k = config[CountSettings].k
    return [position for phrases in candidates.by_class for position in sorted(phrases.tolist(), key=lot)[:k]]


def whole_pool(candidates: Candidates, config: RunConfig, seed: int) -> list[int]:
    return [position for phrases in candidates.by_class for position in phrases.tolist()]
