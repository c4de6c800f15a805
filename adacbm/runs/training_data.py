"""The images that a stored sweep has learned from, found again to check an external test set against them."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from adacbm.data.catalog import BUILT_IN, OwnDataset, open_dataset
from adacbm.data.dataset import Dataset, Example
from adacbm.data.overlap import UNCHECKED, overlap
from adacbm.data.splits import split_dataset
from adacbm.errors import InputError
from adacbm.runs.plan_record import Cell, PlanRecord
from adacbm.sections import SplitSettings
from adacbm.terminal import warn


def overlaps(
    external: Dataset, plan: PlanRecord, data_root: Path, own: Mapping[str, OwnDataset]
) -> dict[str, list[str]]:
    """By a cell's `data`. The cells of a dataset share one finding, against all that any of them has seen."""
    by_dataset: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in plan.cells:
        by_dataset[cell.dataset][cell.data] = cell
    found: dict[str, list[str]] = {}
    for name, by_data in by_dataset.items():
        try:
            dataset = open_dataset(plan.paths.get(name, name), data_root, own)
            seen = [example for cell in by_data.values() for example in _seen(dataset, cell, data_root)]
            sentences = overlap(external, dataset, seen)
        except InputError as error:
            is_own = name not in {*plan.paths, *BUILT_IN, *own}
            warn(
                f"{name} is named in the sweep's file. To check for overlap with it, give that file with --sweep."
                if is_own
                else f"{error} To check for overlap, name the training data with --trained-on."
            )
            sentences = [f"{UNCHECKED}, as that data was not found as it was at the launch."]
        found |= dict.fromkeys(by_data, sentences)
    return found


def _seen(dataset: Dataset, cell: Cell, data_root: Path) -> list[Example]:
    data = split_dataset(dataset, SplitSettings.read(cell.settings), data_root)
    if not data.fingerprint.startswith(cell.data.rpartition("@")[2]):
        raise InputError(f"{dataset.name}: has changed since the launch.")
    return data.seen
