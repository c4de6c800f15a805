"""Which datasets are on this machine. No image is read, as a dataset may fill 88 GB."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from adacbm.data.catalog import BUILT_IN, root_too_deep
from adacbm.data.dataset import BuiltIn
from adacbm.data.downloads import PAPER, is_whole
from adacbm.data.own import OwnDataset
from adacbm.errors import Absent, InputError, counted
from adacbm.files import shown


@dataclass(frozen=True)
class Entry:
    name: str
    state: str
    details: list[str]


def inventory(data_root: Path, own: Mapping[str, OwnDataset]) -> list[Entry]:
    return [
        *(_of_builtin(builtin, data_root) for name, builtin in BUILT_IN.items() if name == builtin.name),
        _of_paper(data_root),
        *(_of_own(name, dataset) for name, dataset in own.items()),
    ]


def _of_builtin(builtin: BuiltIn, data_root: Path) -> Entry:
    others = [name for name, other in BUILT_IN.items() if other is builtin and name != builtin.name]
    name = f"{builtin.name} (or {', '.join(others)})" if others else builtin.name
    credit = f"Credit: {builtin.credit}."
    if builtin.count is None:
        return Entry(name, "present, as it ships with adacbm", [credit])
    try:
        count = builtin.count(data_root)
    except Absent as absent:
        return Entry(name, "absent", [f"Found {root_too_deep(builtin, data_root) or absent.reason}", credit])
    except InputError as error:
        return Entry(name, "unusable", [str(error), credit])
    if count >= builtin.size:
        return Entry(name, f"present, {counted(count, 'image')}", [credit])
    rest = f"For the rest, run `adacbm data fetch {builtin.name}`."
    return Entry(name, f"partial, {count:,} of {builtin.size:,} images", [rest, credit])


def _of_paper(data_root: Path) -> Entry:
    name = f"{PAPER} (the paper's concept pools and its split of HAM10000)"
    credit = "Credit: the AdaCBM authors (MIT licence)."
    if is_whole(PAPER, data_root):
        return Entry(name, "present", [credit])
    return Entry(name, "absent", [f"Run `adacbm data fetch {PAPER}`.", credit])


def _of_own(name: str, dataset: OwnDataset) -> Entry:
    if dataset.path in BUILT_IN:
        return Entry(name, f"made from {dataset.path}", [])
    path = Path(dataset.path)
    return Entry(name, "present" if path.exists() else "absent", [f"Path: {shown(path)}"])
