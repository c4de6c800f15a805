"""The images to audit a model on: never, unless asked for and said, those that it learned from."""

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adacbm.data import checks
from adacbm.data.dataset import SPLIT_TITLES, Dataset, Example
from adacbm.data.overlap import UNCHECKED, overlap
from adacbm.data.splits import SplitDataset, split_dataset
from adacbm.errors import InputError, counted
from adacbm.evaluation.external import matched
from adacbm.models.checkpoint import ModelDescription
from adacbm.sections import SplitSettings

MAX_IMAGES = 10_000


@dataclass(frozen=True)
class AuditImages:
    dataset: Dataset
    """Of these images alone, labelled as the model's classes."""
    description: str
    caveats: list[str]

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        model: ModelDescription,
        data_root: Path,
        split: str | None = None,
        trained_on: Dataset | None = None,
    ) -> "AuditImages":
        """By default the test split: the run's if this is its data, or the given one, or else every image."""
        data = _as_trained(dataset, model, data_root)
        parts = data.parts if data else _given_parts(dataset)
        split = split or ("test" if "test" in parts else None)
        if split and split not in parts:
            raise InputError(f"--split: {dataset.name} has no {split} split. Leave the option out.")
        examples = parts[split] if split else dataset.examples
        sample = sorted(sorted(examples, key=lambda one: one.digest)[:MAX_IMAGES], key=lambda one: one.id)
        chosen = dataclasses.replace(dataset, examples=sample)

        caveats: list[str | None]
        if data and split == "train":
            caveats = ["These are the model's own training images, which flatters every figure."]
        elif data:
            caveats = [checks.leak(data), checks.unchecked(dataset)]
        else:
            caveats = [*_overlap(chosen, model, data_root, trained_on)]
        caveats.append(checks.few_cases(sample, "This set"))
        kinds = [
            "synthetic" if dataset.builtin and dataset.builtin.synthetic else "",
            SPLIT_TITLES.get(split or ""),
        ]
        images = counted(len(examples), " ".join(filter(None, [*kinds, "image"])))
        drawn = f"{len(sample):,} drawn from the " if len(sample) < len(examples) else ""
        how = ", as split for training" if data else ""
        return cls(
            matched(chosen, model), f"{drawn}{images} of {dataset.name}{how}", [*filter(None, caveats)]
        )


def _as_trained(dataset: Dataset, model: ModelDescription, data_root: Path) -> SplitDataset | None:
    """None if it is not the very data that the model was trained on."""
    with contextlib.suppress(InputError):  # Other data need not be fit to split.
        data = split_dataset(dataset, SplitSettings.read(model.split), data_root)
        if data.fingerprint == model.data_fingerprint:
            return data
    return None


def _given_parts(dataset: Dataset) -> dict[str, Sequence[Example]]:
    parts = {split: [one for one in dataset.examples if one.split == split] for split in SPLIT_TITLES}
    return {split: examples for split, examples in parts.items() if examples}


def _overlap(
    chosen: Dataset, model: ModelDescription, data_root: Path, trained_on: Dataset | None
) -> list[str]:
    if trained_on is None:
        return [
            f"{UNCHECKED}: this is not exactly the dataset that the model was trained on, but may hold some "
            "of its images, which would flatter every figure. Name that dataset with --trained-on."
        ]
    data = _as_trained(trained_on, model, data_root)
    seen = [*data.parts["train"], *data.parts.get("val", ())] if data else trained_on.examples
    return overlap(chosen, trained_on, seen)
