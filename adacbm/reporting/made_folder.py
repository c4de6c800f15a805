"""A folder of files that a report makes anew each time. It lists them, so that a user's own there are spared."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from adacbm.errors import Damaged
from adacbm.files import read_record, write_json

FORMAT = 1
_LIST = ".made.json"


def clear(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, Damaged):
        listed = set(read_record(folder / _LIST, FORMAT).get("files", ()))
        for path in [path for path in folder.iterdir() if path.name in listed] + [folder / _LIST]:
            path.unlink()
        if not any(folder.iterdir()) and not folder.is_symlink():
            folder.rmdir()


def remake(folder: Path) -> Callable[[str], Path]:
    """Clears it, and returns what gives each new file its path."""
    clear(folder)
    names = []

    def path_for(name: str) -> Path:
        names.append(name)
        write_json(folder / _LIST, {"format": FORMAT, "files": names})
        return folder / name

    return path_for
