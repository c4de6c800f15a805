"""Checking `--to` before any work, so that a slip costs no time and none of the user's files."""

import mmap
import re
from collections.abc import Sequence
from pathlib import Path

from adacbm.errors import InputError
from adacbm.evaluation.inputs import Picture
from adacbm.files import absolute, shown

# What our commands write. An added column, or notes on a PDF, make a file the user's.
_OURS = {
    ".csv": rb'image,prediction(?:,probability/[^,\n]*|,"probability/(?:[^"]|"")*")+'
    rb"(?:,concept_\d+,contribution_\d+)*\n",
    ".json": rb'\{\n "format": \d+,\n "explanations": \[',
    ".html": rb'<!DOCTYPE html>.{,500}<title>Casebook</title>.*?<script [^>]*id="book"',
    "audit": rb'<!DOCTYPE html>.{,500}<title>Audit</title>.*?<main id="audit"',
    ".png": rb"\x89PNG.{,500}tEXtSoftware\0adacbm",
    ".pdf": rb"%PDF(?>.*?/Creator \(adacbm\))(?>.*?%%EOF)\s*\Z",
    ".npz": rb"PK\x03\x04.{26}format\.npy",
    "frozen split": rb'image,label,split,group,adacbm_source(?:,"?attribute:[^\n]*)?\n',
    "logits": rb'id,group,split,label,prediction(?:,logit/[^,\n]*|,"logit/(?:[^"]|"")*")+\n',
}


def check_table_to_edit(to: Path, force: bool) -> None:
    if _named(to, (".csv", ".xlsx")).exists() and not force:
        raise InputError(f"--to: {shown(to)} exists, and may hold edits. Name another file, or add --force.")


def check_output(
    to: Path,
    suffixes: Sequence[str],
    arguments: Sequence[str],
    pictures: Sequence[Picture] = (),
    kind: str = "",
) -> None:
    """`kind` tells which of our files it is, where its suffix does not."""
    if not (path := _named(to, suffixes)).exists():
        return
    inputs = [*map(absolute, arguments), *(picture.file for picture in pictures if picture.file)]
    if any(one.exists() and one.samefile(path) for one in inputs):
        raise InputError(f"--to: {shown(path)} is one of the inputs. Name another file.")
    if path.stat().st_size and not _is_ours(path, kind or path.suffix.lower()):
        raise InputError(
            f"--to: {shown(path)} exists, and is not as this command writes it. Name another file, or remove it."
        )


def _named(to: Path, suffixes: Sequence[str]) -> Path:
    path = absolute(to)
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise InputError(f"--to: {shown(path)} is no name for this file. End it in {', '.join(suffixes)}.")
    return path


def _is_ours(path: Path, kind: str) -> bool:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return bool(re.match(_OURS[kind], content, re.DOTALL))
    except OSError:
        return False
