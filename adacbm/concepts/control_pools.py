"""Pools whose words can't help, to show what the real words are worth. Only a hash orders them."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from adacbm.concepts.pool_files import MAX_PHRASES, Concept, WrittenPool
from adacbm.files import digest, read_csv

PHRASES_A_CLASS = 60
"""As in the bundled pools, so that a selection has as much to choose from."""


def nonsense(file: Path, author: str, classes: Sequence[str]) -> WrittenPool:
    """The file's everyday phrases, dealt in turn. No two classes get the same."""
    written = sorted((row["concept"] for row in read_csv(file)), key=digest)
    pairs = (
        f"{first} and {written[(at + step) % len(written)]}"
        for step in range(1, len(written))
        for at, first in enumerate(written)
    )
    wanted = min(PHRASES_A_CLASS * len(classes), MAX_PHRASES)
    phrases = itertools.islice(itertools.chain(written, pairs), wanted)
    concepts = [Concept(*dealt) for dealt in zip(itertools.cycle(sorted(classes)), phrases)]
    short = (
        f"nonsense: its {len(written)} phrases are too few for {len(classes):,} classes, "
        "so the rest each join two of them."
    )
    return WrittenPool(file, author, concepts, notes=(short,) if wanted > len(written) else ())


def shuffled(concepts: Iterable[Concept]) -> list[Concept]:
    """Each class's phrases, dealt in turn to the classes that lack them. One that all have is left out."""
    ordered = sorted(concepts, key=lambda one: (one.class_name, digest(one.phrase), one))
    classes = sorted({one.class_name for one in ordered})
    rightly = {(one.class_name, one.phrase.casefold()) for one in ordered}
    moved = []
    for name, own in itertools.groupby(ordered, key=lambda one: one.class_name):
        at = classes.index(name)
        for turn, concept in enumerate(own):
            phrase = concept.phrase.casefold()
            if wrong := [other for other in classes[at:] + classes[:at] if (other, phrase) not in rightly]:
                moved.append(dataclasses.replace(concept, class_name=wrong[turn % len(wrong)]))
    return moved
