"""How alike two sets of phrases are to an encoder, class by class."""

from dataclasses import dataclass

import numpy as np

from adacbm.concepts.candidates import unit_rows
from adacbm.concepts.listing import Listing
from adacbm.encoders.embedder import Embedder
from adacbm.errors import InputError, some_of


@dataclass(frozen=True)
class Likeness:
    mean_cosine: float
    """Over every pair of one phrase from each side."""
    nearest: list[tuple[str, str, float]]
    """Each phrase of the first side with its nearest of the second, the closest first."""


def compare(first: Listing, second: Listing, embedder: Embedder) -> dict[str, Likeness]:
    classes = first.dataset.classes
    if not set(classes) <= set(second.dataset.classes):
        raise InputError(
            f"--against: {second.title} has the classes {some_of(second.dataset.classes, 30)}, but "
            f"{first.title} has {some_of(classes, 30)}. Compare phrases for one dataset."
        )
    sides = {name: [[one.phrase for one in side.kept(name)] for side in (first, second)] for name in classes}
    if bare := [name for name, both in sides.items() if not all(both)]:
        raise InputError(f"--against: one side keeps no phrase of '{bare[0]}'. Set `keep` to yes for one.")
    vectors = embedder.phrases([phrase for ours, theirs in sides.values() for phrase in ours + theirs])
    likeness = {}
    for name, (ours, theirs) in sides.items():
        rows, columns = (unit_rows(np.stack([vectors[phrase] for phrase in side])) for side in (ours, theirs))
        cosines = rows @ columns.T
        pairs = [
            (phrase, theirs[row.argmax()], float(row.max()))
            for phrase, row in zip(ours, cosines, strict=True)
        ]
        likeness[name] = Likeness(float(cosines.mean()), sorted(pairs, key=lambda pair: -pair[2]))
    return likeness
