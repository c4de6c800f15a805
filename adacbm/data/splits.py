"""Training, validation and test images: as given, with what is lacking carved by group and class."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from adacbm.config import SplitSettings
from adacbm.data.dataset import SPLITS, Dataset, Example
from adacbm.errors import InputError, counted
from adacbm.files import digest

MIN_TRAINING_IMAGES = 2  # Welch's t needs a variance.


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


def split_dataset(dataset: Dataset, settings: SplitSettings) -> SplitDataset:
    """Each fraction is of the images that the data offers for training."""
    if len(dataset.classes) < 2:
        raise InputError(f"{dataset.name}: has only the class '{dataset.classes[0]}'. Add another.")
    parts: dict[str, list[Example]] = {split: [] for split in SPLITS}
    for example in sorted(dataset.examples, key=lambda one: (one.digest, one.label, one.group or "")):
        parts[(example.split if settings.source == "given" else None) or "train"].append(example)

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


def _unit(example: Example) -> str:
    """What a split keeps together: a group, or else identical files."""
    return example.group or example.digest


def _carve(
    examples: list[Example], wanted: Mapping[str, float], seed: int
) -> tuple[list[Example], list[Example]]:
    """The rest, and whole units that hold about the wanted number of each class."""
    units: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        units[_unit(example)][example.label] += 1
    left = Counter(example.label for example in examples)
    taken: Counter[str] = Counter()
    rarest = {unit: min(counts, key=lambda label: (left[label], label)) for unit, counts in units.items()}

    chosen = set()
    # Rare classes choose first. The shuffle is a hash, which no library's version can change.
    for unit in sorted(units, key=lambda unit: (left[rarest[unit]], digest(f"{seed} {unit}".encode()))):
        counts, label = units[unit], rarest[unit]
        comes_closer = taken[label] + counts[label] / 2 < wanted[label]
        leaves_enough = all(left[name] - count >= MIN_TRAINING_IMAGES for name, count in counts.items())
        if leaves_enough and (comes_closer or not taken[label]):
            chosen.add(unit)
            taken.update(counts)
            left.subtract(counts)
    return [one for one in examples if _unit(one) not in chosen], [
        one for one in examples if _unit(one) in chosen
    ]


def _require_every_class(dataset: Dataset, parts: Mapping[str, list[Example]], carved: list[str]) -> None:
    for split in ["train", *carved]:
        counts = Counter(example.label for example in parts[split])
        needed = MIN_TRAINING_IMAGES if split == "train" else 1
        for name in dataset.classes:
            if counts[name] < needed:
                examples = [example for example in dataset.examples if example.label == name]
                size = f"{counted(len(examples), 'image')} in {counted(len({_unit(one) for one in examples}), 'group')}"
                raise InputError(
                    f"{dataset.name}: the class '{name}' ({size}) has {counts[name]} for the {split} split, "
                    f"which needs {needed}. Add images, merge it with another class, or drop it."
                )
