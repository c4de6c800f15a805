"""From what a manifest's cell says to the image that it means."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from adacbm.data.dataset import plain_number
from adacbm.data.images import images_under, is_image

_ABSOLUTE = re.compile(r"/|[a-z]:/", re.IGNORECASE)


class ImageFinder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._prefix = f"{folder.as_posix().rstrip('/')}/"
        self._indexes: dict[tuple[Callable[[str], str], bool], _Index] = {}

    def find(self, cell: str) -> list[str]:
        """The files that fit best, relative to the folder if they are in it. Several are an ambiguity."""
        path = posixpath.normpath(cell.replace("\\", "/"))
        for written in dict.fromkeys((path, cell)):
            if os.path.isfile(os.path.join(self._prefix, written)):  # noqa: PTH113, PTH118 (pathlib is slow)
                return [written.removeprefix(self._prefix)]
        for form in (str, _loose):
            if (key := (form, is_image(path))) not in self._indexes:
                self._indexes[key] = _Index(self._folder.name, self._names, *key)
            if found := self._indexes[key].fitting(form(path)):
                return found
        return []

    @cached_property
    def _names(self) -> list[str]:
        return images_under(self._folder)


class _Index:
    """The images of a folder, by their paths and by each ending of those."""

    def __init__(self, folder: str, names: list[str], form: Callable[[str], str], extension: bool) -> None:
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for name in names:
            path = form(name if extension or not is_image(name) else name.rpartition(".")[0])
            self._by_path[path].append(name)
            for ending in _endings(f"{form(folder)}/{path}"):
                self._by_ending[ending].append(name)

    def fitting(self, path: str) -> list[str]:
        if _ABSOLUTE.match(path):  # From another machine, so only its end counts.
            return next((self._by_path[ending] for ending in _endings(path) if ending in self._by_path), [])
        return self._by_path.get(path) or self._by_ending.get(path, [])


def _endings(path: str) -> list[str]:
    """The longest first."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _loose(path: str) -> str:
    """Windows and macOS ignore letter case, macOS stores accents apart, and Excel turns `007` into `7`."""
    *folders, name = (part.strip() for part in unicodedata.normalize("NFC", path).casefold().split("/"))
    return "/".join([*folders, plain_number(name)])
