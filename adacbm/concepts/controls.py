"""Selections that do not look at the images, to show what selecting is worth."""

from adacbm.concepts.candidates import Candidates
from adacbm.concepts.selection import Selection
from adacbm.config import RunConfig
from adacbm.files import digest
from adacbm.sections import CountSettings


def at_random(candidates: Candidates, config: RunConfig, seed: int) -> Selection:
    """Each seed draws anew, so a cell's spread includes that of the draw."""

    def lot(position: int) -> str:
        concept = candidates.concepts[position]
        return digest([seed, concept.class_name, concept.phrase])

    k = config[CountSettings].count
    draws = [sorted(phrases.tolist(), key=lot) for phrases in candidates.by_class]
    return Selection(
        chosen=[position for draw in draws for position in draw[:k]],
        dropped={position: f"was not drawn with seed {seed}" for draw in draws for position in draw[k:]},
    )


def whole_pool(candidates: Candidates, config: RunConfig, seed: int) -> Selection:
    return Selection([position for phrases in candidates.by_class for position in phrases.tolist()])
