"""A listing as a table for a clinician to edit, which reads back as a pool."""

import io
from pathlib import Path

from adacbm.concepts.listing import Listing
from adacbm.files import csv_text, write

_ALWAYS = ("class", "concept", "keep", "category", "length")
_WIDEST_COLUMN = 80

Rows = list[list[str | float | None]]


def write_listing(path: Path, listing: Listing) -> None:
    rows = _rows(listing)
    if path.suffix.lower() == ".xlsx":
        write(path, _workbook(rows))
    else:
        text = csv_text(rows)
        write(path, text if text.isascii() else f"\ufeff{text}")  # Without the mark, Excel misreads UTF-8.


def _rows(listing: Listing) -> Rows:
    entries = [entry for name in listing.dataset.classes for entry in listing.of_class(name)]
    columns: dict[str, list[str | float | None]] = {
        "class": [entry.concept.class_name for entry in entries],
        "concept": [entry.concept.phrase for entry in entries],
        "keep": ["no" if entry.dropped else "yes" for entry in entries],
        "category": [entry.concept.category for entry in entries],
        "length": [entry.concept.length for entry in entries],
        "attribute": [entry.concept.attribute for entry in entries],
        "rank": [entry.rank for entry in entries],
        "utility": [entry.utility for entry in entries],
        "why dropped": [entry.dropped for entry in entries],
    }
    used = [[name, *cells] for name, cells in columns.items() if name in _ALWAYS or any(cells)]
    return [list(row) for row in zip(*used, strict=True)]


def _workbook(rows: Rows) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    sheet.title, sheet.freeze_panes = "concepts", "A2"
    for column, values in enumerate(zip(*rows, strict=True), start=1):
        for row, value in enumerate(values, start=1):
            cell = sheet.cell(
                row, column, ILLEGAL_CHARACTERS_RE.sub("", value) if isinstance(value, str) else value
            )
            if isinstance(value, str):  # Or else "=…" would be a formula, and an edited "3-4" a date.
                cell.data_type, cell.number_format = "s", "@"
        sheet.cell(1, column).font = Font(bold=True)
        widest = max(len(str(value or "")) for value in values)
        sheet.column_dimensions[get_column_letter(column)].width = min(widest + 4, _WIDEST_COLUMN)
    sheet.auto_filter.ref = sheet.dimensions
    yes_or_no, keep = (
        DataValidation(type="list", formula1='"yes,no"'),
        get_column_letter(_ALWAYS.index("keep") + 1),
    )
    yes_or_no.add(f"{keep}2:{keep}{len(rows)}")
    sheet.add_data_validation(yes_or_no)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()
