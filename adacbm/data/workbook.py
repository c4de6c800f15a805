"""The visible sheets of an xlsx file, as they look on the screen."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)["']""")


def read_sheets(content: bytes, max_rows: int) -> list[list[list[str]]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which we don't read.
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        return [_rows(sheet, max_rows) for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def _rows(sheet: Any, max_rows: int) -> list[list[str]]:
    """A merged cell counts in each filled row that it spans, but in one column, so a title stays one cell."""
    sheet.reset_dimensions()
    rows = [
        ["" if value is None else str(value) for value in row]
        for row in itertools.islice(sheet.iter_rows(values_only=True), max_rows)
    ]
    for left, top, _, bottom in _merged_ranges(sheet):
        spanned = rows[top - 1 : bottom]
        for row in filter(any, spanned[1:]):
            row += [""] * (left - len(row))
            row[left - 1] = "".join(spanned[0][left - 1 : left])
    return rows


def _merged_ranges(sheet: Any) -> Iterator[Any]:
    """openpyxl lists them only in its slow mode, which makes an object of every cell."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as xml:
        return (range_boundaries(cells.decode()) for cells in _MERGED_RANGE.findall(xml.read()))
