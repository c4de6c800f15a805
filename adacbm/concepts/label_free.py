"""Label-free CBM's filters, and then for each class the survivors that its best images match most."""

from collections.abc import Iterator

import numpy as np

from adacbm.concepts.candidates import BLOCK, Candidates, unit_rows
from adacbm.concepts.selection import Selection
from adacbm.config import RunConfig
from adacbm.errors import some_of
from adacbm.sections import FilterSettings

Drops = Iterator[tuple[int, str]]


def by_filters(candidates: Candidates, config: RunConfig, seed: int) -> Selection:
    settings = config[FilterSettings]
    dropped = filtered_out(candidates, settings)
    match = candidates.five_image_cosine
    chosen, short = [], []
    for name, phrases in zip(candidates.classes, candidates.by_class, strict=True):
        ranked = sorted(phrases.tolist(), key=lambda phrase: -match[phrase])
        # A class with no concept could not be explained, so its best phrase survives in any case.
        survivors = [phrase for phrase in ranked if phrase not in dropped] or ranked[:1]
        dropped.pop(survivors[0], None)
        chosen += survivors[: settings.count]
        for phrase in survivors[settings.count :]:
            dropped[phrase] = f"five-image cosine {match[phrase]:.3f} is not among the best {settings.count}"
        if settings.k != "all" and len(survivors) < min(settings.count, len(phrases)):
            short.append(f"'{name}' has {len(survivors)}")
    note = f"label_free's filters leave fewer than {settings.count} concepts: {some_of(short)}."
    return Selection(chosen, dropped, (note,) if short else ())


def filtered_out(candidates: Candidates, settings: FilterSettings) -> dict[int, str]:
    """The filters run over all classes at once. A phrase that two classes share is judged once, for both."""
    first = {concept.phrase: at for at, concept in reversed(list(enumerate(candidates.concepts)))}
    reasons: dict[int, str] = {}
    for drops in (_too_long, _like_a_class, _like_another, _matching_least):
        if left := sorted(set(first.values()) - reasons.keys()):
            reasons |= drops(candidates, left, settings)
    judged_as = (first[concept.phrase] for concept in candidates.concepts)
    return {at: reasons[judged] for at, judged in enumerate(judged_as) if judged in reasons}


def _too_long(candidates: Candidates, left: list[int], settings: FilterSettings) -> Drops:
    for at in left:
        if 0 < settings.max_characters < len(candidates.concepts[at].phrase):
            yield at, f"is over {settings.max_characters} characters"


def _like_a_class(candidates: Candidates, left: list[int], settings: FilterSettings) -> Drops:
    cosines = unit_rows(candidates.embeddings[left]) @ unit_rows(candidates.class_embeddings).T
    for at, row in zip(left, cosines, strict=True):
        if row.max() >= settings.class_cosine:
            yield at, f"has cosine {row.max():.2f} to the class name '{candidates.classes[row.argmax()]}'"


def _like_another(candidates: Candidates, left: list[int], settings: FilterSettings) -> Drops:
    """Of each pair, the more general stays: the one that is more similar to all phrases in sum."""
    units = unit_rows(candidates.embeddings[left])
    order = np.argsort(-(units @ units.sum(axis=0)), kind="stable")
    units, ranked = units[order], [left[place] for place in order]
    for start in range(1, len(units), BLOCK):
        for place, row in enumerate(units[start : start + BLOCK] @ units[: start + BLOCK].T, start):
            if row[nearest := row[:place].argmax()] >= settings.pair_cosine:
                other = candidates.concepts[ranked[nearest]].phrase
                yield ranked[place], f"has cosine {row[nearest]:.2f} to '{other}'"


def _matching_least(candidates: Candidates, left: list[int], settings: FilterSettings) -> Drops:
    match = candidates.five_image_cosine
    for at in sorted(left, key=lambda phrase: match[phrase])[: int(settings.drop_fraction * len(left))]:
        yield at, f"five-image cosine {match[at]:.3f} is in the lowest {100 * settings.drop_fraction:g} %"
