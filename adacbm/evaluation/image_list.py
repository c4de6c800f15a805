"""A manifest of images to predict. Unlike one to train on, it needs no labels, and a bare list no header."""

import re
from pathlib import Path

from adacbm.data.image_finder import ImageFinder
from adacbm.data.images import is_image
from adacbm.data.manifest_columns import USUAL_NAMES, columns_for
from adacbm.data.own import OwnDataset
from adacbm.data.spreadsheet import Spreadsheet, columns_called, read_spreadsheet
from adacbm.errors import InputError, counted, some_of
from adacbm.files import shown

_IMAGE_COLUMNS = sum(USUAL_NAMES["image"], ())


def images_listed_in(path: Path) -> list[tuple[str, Path]]:
    """Each row's image, as it is written and where it is."""
    table = _read(path)
    if _is_bare_file(table.header):
        cells = [(1, table.header[0]), *((number, row[0]) for number, row in table.rows)]
    else:
        (column,) = columns_for("image", table, OwnDataset(str(path)))
        cells = [(number, row[column]) for number, row in table.rows]
    if not cells:
        raise InputError(f"{shown(path)}: has no rows under its header. Add a row for each image.")

    finder, listed, missing = ImageFinder(path.parent), [], []
    for number, cell in cells:
        found = finder.find(cell) if cell else []
        if len(found) > 1:
            raise InputError(
                f"{shown(path)}, row {number}: '{cell}' could be {found[0]} or {found[1]}. Write more of its path."
            )
        if found:
            listed.append((cell, path.parent / found[0]))
        else:
            missing.append(f"row {number} ({cell[:200] or 'blank'})")
    if missing:
        raise InputError(
            f"{shown(path)}: {counted(len(missing), 'image')} can't be found: {some_of(missing)}. "
            "Write each path from the manifest's own folder, or remove the row."
        )
    return listed


def _read(path: Path) -> Spreadsheet:
    lone_columns: list[list[str]] = []

    def is_header(cells: list[str]) -> bool:
        if not (columns_called(cells, _IMAGE_COLUMNS) or _is_bare_file(cells)):
            return False
        # A file with one column reads the same with every separator, but is one table.
        if len(cells) == 1:
            lone_columns.append(cells)
        return len(cells) > 1 or len(lone_columns) == 1

    return read_spreadsheet(path, is_header, "the column 'image'")


def _is_bare_file(cells: list[str]) -> bool:
    return len(cells) == 1 and is_image(cells[0]) and not re.search(r"[,;\t|]", cells[0])
