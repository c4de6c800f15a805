"""Training, validation and test images: as given, with what is lacking carved by group and class."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from adacbm.data.dataset import SPLITS, Dataset, Example
from adacbm.data.paper_split import paper_splits
from adacbm.errors import InputError, counted, some_of
from adacbm.files import digest, shown
from adacbm.sections import SplitSettings

MIN_TRAINING_IMAGES = 2  # Welch's t needs a variance.
FEW_GROUPS = 5


@dataclass(frozen=True, eq=False)
class SplitDataset:
    dataset: Dataset
    parts: Mapping[str, Sequence[Example]]
    """By split; an empty split is left out. Ordered by content, so that names and file order change no result."""

    @cached_property
    def fingerprint(self) -> str:
        content = {
            split: [(one.digest, one.label, one.group, dict(one.attributes)) for one in examples]
            for split, examples in self.parts.items()
        }
        return digest([self.dataset.classes, content])

    def counts(self) -> dict[str, dict[str, int]]:
        """Images by split and class."""
        by_split = {split: Counter(one.label for one in examples) for split, examples in self.parts.items()}
        return {
            split: {name: counts[name] for name in self.dataset.classes} for split, counts in by_split.items()
        }


def split_dataset(dataset: Dataset, settings: SplitSettings, data_root: Path) -> SplitDataset:
    """Each fraction is of the images that the data offers for training."""
    if len(dataset.classes) < 2:
        raise InputError(f"{dataset.name}: has only the class '{dataset.classes[0]}'. Add another.")
    parts: dict[str, list[Example]] = {split: [] for split in SPLITS}
    placed = zip(dataset.examples, _given_splits(dataset, settings, data_root), strict=True)
    for example, split in sorted(placed, key=lambda pair: _content(pair[0])):
        parts[split or "train"].append(example)

    offered = Counter(example.label for example in parts["train"])
    # The test split first, so that it does not move with `val_fraction`.
    fractions = {"test": settings.test_fraction, "val": settings.val_fraction}
    lacking = {split: fraction for split, fraction in fractions.items() if fraction and not parts[split]}
    if sum(lacking.values()) >= 1:
        raise InputError("split.val_fraction and split.test_fraction: leave nothing to train on. Lower one.")
    for split, fraction in lacking.items():
        wanted = {label: fraction * count for label, count in offered.items()}
        parts["train"], parts[split] = _carve(parts["train"], wanted, settings.seed)
    _require_every_class(dataset, parts, carved=list(lacking))
    return SplitDataset(dataset, {split: examples for split, examples in parts.items() if examples})


def cases_of(examples: Sequence[Example]) -> list[str]:
    """What a split keeps together, for each example: its group, joined with any that holds an identical file."""
    joined_to: dict[str, str] = {}

    def root(case: str) -> str:
        while case in joined_to:
            case = joined_to[case]
        return case

    first_with: dict[str, str] = {}
    own = [example.group or example.digest for example in examples]
    for example, case in zip(examples, own, strict=True):
        low, high = sorted((root(case), root(first_with.setdefault(example.digest, case))))
        if low != high:
            joined_to[high] = low
    return [root(case) for case in own]


def _content(example: Example) -> tuple[object, ...]:
    return example.digest, example.label, example.group or "", sorted(example.attributes.items())


def _given_splits(dataset: Dataset, settings: SplitSettings, data_root: Path) -> Sequence[str | None]:
    if settings.source == "paper":
        return paper_splits(dataset, data_root)
    return [example.split if settings.source == "given" else None for example in dataset.examples]


def _carve(
    examples: list[Example], wanted: Mapping[str, float], seed: int
) -> tuple[list[Example], list[Example]]:
    """The rest, and whole cases that hold about the wanted number of each class."""
    cases: dict[str, Counter[str]] = defaultdict(Counter)
    members = list(zip(cases_of(examples), examples, strict=True))
    for case, example in members:
        cases[case][example.label] += 1
    left = Counter(example.label for example in examples)
    taken: Counter[str] = Counter()
    rarest = {case: min(counts, key=lambda label: (left[label], label)) for case, counts in cases.items()}

    chosen = set()
    # Rare classes choose first. The shuffle is a hash, which no library's version can change.
    for case in sorted(cases, key=lambda case: (left[rarest[case]], digest(f"{seed} {case}".encode()))):
        counts, label = cases[case], rarest[case]
        comes_closer = taken[label] + counts[label] / 2 < wanted[label]
        leaves_enough = all(left[name] - count >= MIN_TRAINING_IMAGES for name, count in counts.items())
        if leaves_enough and (comes_closer or not taken[label]):
            chosen.add(case)
            taken.update(counts)
            left.subtract(counts)
    rest = [example for case, example in members if case not in chosen]
    return rest, [example for case, example in members if case in chosen]


def _require_every_class(dataset: Dataset, parts: Mapping[str, list[Example]], carved: list[str]) -> None:
    for split in ["train", *carved]:
        counts = Counter(example.label for example in parts[split])
        needed = MIN_TRAINING_IMAGES if split == "train" else 1
        for name in dataset.classes:
            if counts[name] < needed:
                examples = [example for example in dataset.examples if example.label == name]
                size = (
                    f"{counted(len(examples), 'image')} in {counted(len(set(cases_of(examples))), 'group')}"
                )
                raise InputError(
                    f"{dataset.name}: the class '{name}' ({size}) has {counts[name]} for the {split} split, "
                    f"which needs {needed}. {_on_few_groups(dataset) or _how_to_drop(dataset, name)}"
                )


def _on_few_groups(dataset: Dataset) -> str | None:
    """A column called `Group` often holds the arms of a study."""
    groups = sorted({example.group for example in dataset.examples if example.group})
    if not (dataset.columns and 0 < len(groups) <= FEW_GROUPS):
        return None
    return (
        f"The column '{dataset.columns['group'][0]}' makes only {counted(len(groups), 'group')} "
        f"({some_of(groups)}), and a split keeps each whole. If these are not patients, set `group: null` "
        "under `datasets:` in a sweep file, or name the patients' column there. If they are, add patients."
    )


def _how_to_drop(dataset: Dataset, name: str) -> str:
    source = (
        shown(dataset.path) if dataset.path else dataset.builtin.name if dataset.builtin else dataset.name
    )
    other = next(one for one in dataset.classes if one != name)
    source, name, other = (json.dumps(text, ensure_ascii=False) for text in (source, name, other))
    return (
        f"Add images, or name the dataset in a sweep file and drop the class: "
        f"`datasets: {{mine: {{path: {source}, classes: {{{name}: null}}}}}}`, with `dataset: mine`. "
        f"To merge it with another, write `classes: {{{name}: {other}}}`."
    )
