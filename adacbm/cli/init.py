"""`adacbm init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from adacbm.cli.invocation import program
from adacbm.errors import InputError, counted, some_of
from adacbm.files import absolute, shown, write
from adacbm.sweep.shipped import COPIES, shipped_sweeps
from adacbm.terminal import say


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the copies go.")] = COPIES,
) -> None:
    """Copy the shipped sweeps into a folder, to edit. Overwrites nothing."""
    folder = absolute(folder)
    if folder.is_file():
        raise InputError(f"{shown(folder)}: is a file. Name a folder.")
    originals = {folder / f"{name}.yaml": file.read_bytes() for name, file in shipped_sweeps().items()}
    kept = [copy for copy in originals if os.path.lexists(copy)]
    for copy in originals.keys() - kept:
        write(copy, originals[copy])
    already = f", and kept the {len(kept)} already there" if kept else ""
    say(f"Copied {counted(len(originals) - len(kept), 'sweep file')} to {shown(folder)}/{already}.")
    if edited := [shown(copy) for copy in kept if not copy.is_file() or copy.read_bytes() != originals[copy]]:
        say(f"Not as shipped: {some_of(edited)}. To get a shipped one back, remove yours and run this again.")
    first = shlex.quote(shown(folder / "ablation_position.yaml"))
    say()
    say("Next", style="bold")
    say(f"  {program('adacbm')} sweep {first} --dry-run   # edit it, and see what it would train")
