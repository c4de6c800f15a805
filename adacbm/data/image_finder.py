"""From what a manifest's cell says to the image that it means."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from adacbm.data.dataset import plain_number
from adacbm.data.images import image_stem, images_under, is_image

_ABSOLUTE = re.compile(r"/|[a-z]:/", re.IGNORECASE)


class ImageFinder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._prefix = f"{folder.as_posix().rstrip('/')}/"

    def find(self, cell: str) -> list[str]:
        """The files that fit best, relative to the folder if they are in it. Several mean that it is ambiguous."""
        path = posixpath.normpath(cell.replace("\\", "/"))
        for written in (path, cell):
            if os.path.isfile(os.path.join(self._prefix, written)):  # noqa: PTH113, PTH118 (pathlib is slow)
                return [written.removeprefix(self._prefix)]
        if path.startswith("../"):
            path = posixpath.normpath(self._prefix + path)
        namesakes = self._by_stem.get(_stem_form(path), [])
        for form in (_same, _loose):
            if found := self._fitting(form(path), namesakes, form):
                return found
        return []

    def _fitting(self, path: str, names: Iterable[str], form: Callable[[str], str]) -> list[str]:
        forms = {name: form(name if is_image(path) else name.rpartition(".")[0]) for name in names}
        whole = [name for name, written in forms.items() if written == path]
        in_subfolder = [
            name for name, written in forms.items() if f"{self._prefix}{written}".endswith(f"/{path}")
        ]
        # A path from another machine counts by its end.
        moved = [
            name for name, written in forms.items() if _ABSOLUTE.match(path) and path.endswith(f"/{written}")
        ]
        return whole or in_subfolder or sorted(moved, key=len)[-1:]

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for name in images_under(self._folder):
            by_stem[_stem_form(name)].append(name)
        return by_stem


def _same(path: str) -> str:
    return path


def _loose(path: str) -> str:
    """Windows and macOS ignore letter case, macOS stores accents apart, and Excel turns `007` into `7`."""
    folder, slash, name = unicodedata.normalize("NFC", path).casefold().strip().rpartition("/")
    return folder + slash + plain_number(name)


def _stem_form(path: str) -> str:
    return _loose(image_stem(path))
