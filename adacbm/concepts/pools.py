"""A pool, matched to a dataset's classes and cleaned: the phrases that selection chooses from."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from adacbm.concepts.pool_files import Concept, read_pool_file
from adacbm.data.dataset import Dataset, folded
from adacbm.errors import Absent, InputError, some_of, suggest
from adacbm.files import digest

POOL_NAMES = ("bundled",)
_BUNDLED = Path(__file__).parent / "bundled"
_PLURAL_ENDINGS = {"y": "ies", "us": "i", "is": "es", "um": "a"}
_SHORTEST_NAME = 3  # "A" and "2" are codes: a phrase with such a word does not name a class.


@dataclass(frozen=True, eq=False)
class Pool:
    concepts: tuple[Concept, ...]
    """Sorted, so that a file's order changes no result."""
    author: str
    notes: tuple[str, ...] = ()

    @cached_property
    def fingerprint(self) -> str:
        return digest([(concept.class_name, concept.phrase) for concept in self.concepts])


def open_pool(name: str, dataset: Dataset, drop_class_names: bool = True) -> Pool:
    """`name` is one of `POOL_NAMES`, or a path."""
    path, author = _locate(name, dataset)
    written = read_pool_file(path)
    spellings = sorted({concept.class_name for concept in written})
    class_of = {spelling: match for spelling in spellings if (match := _class_called(spelling, dataset))}
    if lacking := [f"'{one}'" for one in dataset.classes if one not in class_of.values()]:
        raise InputError(
            f"{path.name}: has no phrases for {some_of(lacking)}. Its classes are {some_of(spellings, 30)}; those "
            f"of {dataset.name} are {some_of(dataset.classes, 30)}. Rename its classes, or add phrases."
        )

    names_a_class = _any_of([*dataset.classes, *class_of] if drop_class_names else [])
    distinct: dict[tuple[str, str], Concept] = {}
    for concept in sorted(written):
        if (class_name := class_of.get(concept.class_name)) and not names_a_class.search(
            folded(concept.phrase)
        ):
            key = (class_name, concept.phrase.casefold())
            distinct.setdefault(key, dataclasses.replace(concept, class_name=class_name))
    if emptied := sorted(set(dataset.classes) - {class_name for class_name, _ in distinct}):
        raise InputError(
            f"{path.name}: every phrase of '{emptied[0]}' holds a class's name, and is dropped. "
            "Reword them, or set concepts.drop_class_names=false."
        )
    unused = [f"'{spelling}'" for spelling in spellings if spelling not in class_of]
    note = f"{path.name}: {dataset.name} has no class {some_of(unused)}, so those phrases are not used."
    return Pool(tuple(sorted(distinct.values())), author, (note,) if unused else ())


def _locate(name: str, dataset: Dataset) -> tuple[Path, str]:
    if name == "bundled":
        if dataset.builtin is None:
            raise Absent(
                name, f"there is no such pool for {dataset.name}. Set concepts.pool to a file of phrases."
            )
        return _BUNDLED / f"{dataset.builtin.name}.csv", "model-written"
    if not Path(name).is_file():
        raise Absent(name, f"is no file and no pool's name. {suggest(Path(name).name, POOL_NAMES)}")
    return Path(name), "the user's file"


def _class_called(spelling: str, dataset: Dataset) -> str | None:
    if spelling in dataset.classes:
        return spelling
    wanted = folded((dataset.builtin and dataset.builtin.class_called(spelling)) or spelling)
    return next((name for name in dataset.classes if folded(name) == wanted), None)


def _any_of(class_names: Iterable[str]) -> re.Pattern[str]:
    """Matches a class's name in a folded phrase: as whole words, singular or plural."""
    forms = set()
    for name in map(folded, class_names):
        if len(name) >= _SHORTEST_NAME and not name.isdigit():
            forms |= {name, f"{name}s", f"{name}es"}
            forms |= {
                name.removesuffix(end) + plural
                for end, plural in _PLURAL_ENDINGS.items()
                if name.endswith(end)
            }
            if name.endswith("s") and not name.endswith(("ss", "us", "is")):
                forms.add(name[:-1])
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(forms))) or '(?!)'})(?!\w)")
