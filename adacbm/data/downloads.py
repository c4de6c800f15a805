"""Fetching what is public. It is unpacked and checked out of sight, and only then moved into place."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from adacbm.data import paper_split
from adacbm.data.catalog import BUILT_IN
from adacbm.data.transfer import Download, retrieve, unpack
from adacbm.errors import Absent, InputError, suggest
from adacbm.files import shown
from adacbm.interrupts import uninterrupted
from adacbm.terminal import say

PAPER = "paper"
"""Stands for the paper's pools and its split of HAM10000."""
_AUTHORS = "https://github.com/AIML-MED/AdaCBM/raw"
_COMMIT = "2ddd5990c3c366260bb7cf448d52d6a859782696"
_POOL_COMMITS = {"gpt_concepts": _COMMIT, "doctor_concepts": "0cb0b4adf6b367c8a9ee8d3379824659d4388b0a"}
_PAPERS_FILES = (
    *(
        Download(f"{_AUTHORS}/{commit}/{folder}/{name}.json", f"{folder}/{name}.json")
        for folder, commit in _POOL_COMMITS.items()
        for name in ("BCCD", "DTR", "HAM10000")
    ),
    *(
        Download(f"{_AUTHORS}/{_COMMIT}/datasets/{file.replace('ham10000', 'HAM10000')}", file)
        for file in paper_split.FILES.values()
    ),
)


def public_names() -> list[str]:
    """All that does not ship with adacbm."""
    return [PAPER, *dict.fromkeys(builtin.name for builtin in BUILT_IN.values() if builtin.count)]


def can_fetch(name: str) -> bool:
    return bool(_downloads(name))


def steps_to_get(name: str, data_root: Path) -> list[str]:
    builtin = BUILT_IN[name]
    return [step.format(folder=shown(data_root / builtin.name)) for step in builtin.steps]


def is_whole(name: str, data_root: Path) -> bool:
    if name == PAPER:
        return all((data_root / download.target).is_file() for download in _PAPERS_FILES)
    builtin = BUILT_IN[name]
    try:
        return builtin.count is None or builtin.count(data_root) >= builtin.size
    except Absent:
        return False


def fetch(name: str, data_root: Path) -> None:
    """Completes a partial copy, and replaces no file that is there."""
    if name != PAPER and name not in BUILT_IN:
        raise InputError(f"{name}: is nothing that adacbm can fetch. {suggest(name, public_names())}")
    if is_whole(name, data_root):
        return
    if not can_fetch(name):
        raise Absent(name, f"can't be downloaded by adacbm. `adacbm data fetch {name}` prints the steps.")
    scratch = data_root / ".downloads" / name
    scratch.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(scratch.with_suffix(".lock")):
        if not is_whole(name, data_root):  # Another process may have fetched it meanwhile.
            _fetch_through(scratch, name, data_root)


def _downloads(name: str) -> Sequence[Download]:
    return _PAPERS_FILES if name == PAPER else BUILT_IN[name].downloads


def _fetch_through(scratch: Path, name: str, data_root: Path) -> None:
    wanted, staged = _downloads(name), scratch / "unpacked"
    megabytes = sum(download.megabytes for download in wanted if download.members) or 1
    say(f"Fetching {name} (about {megabytes:,} MB) into {shown(data_root)}.")
    shutil.rmtree(staged, ignore_errors=True)
    try:
        for download in wanted:
            unpack(download, retrieve(download, scratch), staged)
        if not _is_sound(name, wanted, staged):
            shutil.rmtree(scratch)
            raise InputError(
                f"{name}: the download is incomplete or holds other files than expected, so none of it was kept. "
                "Try again, or bring the files from another machine."
            )
        with uninterrupted():
            _move_new(staged, data_root)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    shutil.rmtree(scratch)


def _is_sound(name: str, wanted: Sequence[Download], staged: Path) -> bool:
    """By what is inside, as GitHub's archives have no stable hash."""
    try:
        if name == PAPER:
            return all(_holds_lists(staged / download.target) for download in wanted)
        return is_whole(name, staged)
    except (InputError, ValueError):
        return False


def _holds_lists(path: Path) -> bool:
    if path.suffix == ".p":
        return bool(paper_split.read_split_file(path))
    pool = json.loads(path.read_bytes())
    return isinstance(pool, dict) and {type(phrases) for phrases in pool.values()} == {list}


def _move_new(source: Path, target: Path) -> None:
    """A folder that is not there yet arrives whole, in one rename."""
    for entry in sorted(source.iterdir()):
        if not (target / entry.name).exists():
            shutil.move(entry, target / entry.name)
        elif entry.is_dir():
            _move_new(entry, target / entry.name)
