"""Checking `--to` before any work, so that a slip costs no time and none of the user's files."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from adacbm.errors import InputError
from adacbm.evaluation.inputs import Picture
from adacbm.files import absolute, shown


def check_output(
    to: Path, suffixes: Sequence[str], arguments: Sequence[str], pictures: list[Picture]
) -> None:
    path = absolute(to)
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise InputError(f"--to: {shown(path)} is no name for this file. End it in {', '.join(suffixes)}.")
    if not path.exists():
        return
    inputs = [*map(absolute, arguments), *(picture.file for picture in pictures if picture.file)]
    if any(one.exists() and one.samefile(path) for one in inputs):
        raise InputError(f"--to: {shown(path)} is one of the inputs. Name another file.")
    if path.suffix.lower() == ".png" and not _is_our_figure(path):
        raise InputError(f"--to: {shown(path)} is an image that adacbm did not draw. Name another file.")


def _is_our_figure(path: Path) -> bool:
    """`--to *.png` would otherwise overwrite the first of the user's images."""
    from adacbm.reporting.style import SOFTWARE

    with contextlib.suppress(OSError), Image.open(path) as image:
        return image.info.get("Software") == SOFTWARE
    return path.stat().st_size == 0
