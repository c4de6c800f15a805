"""Which cell stands in which row and column. No two results ever share a place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from adacbm.reporting.table import BLANK, Labels
from adacbm.runs.plan_record import Cell, PlanRecord, TableSpec
from adacbm.settings import as_text

IGNORED = "n/a"
SWEEP = "sweep"
"""One more axis, when several sweeps are shown together."""

Place = tuple[Labels, Labels]
"""A row's labels and a column's."""


@dataclass(frozen=True)
class Layout:
    row_keys: list[str]
    column_keys: list[str]
    cells: dict[Place, Cell]

    @property
    def rows(self) -> list[Labels]:
        return _nested(row for row, _ in self.cells)

    @property
    def columns(self) -> list[Labels]:
        return _nested(column for _, column in self.cells)

    @property
    def keys(self) -> list[str]:
        return self.row_keys + self.column_keys

    def listed(self) -> dict[Labels, Cell]:
        """For a table with a row for each cell, by the labels of all its keys."""
        cells = {row + column: cell for (row, column), cell in self.cells.items()}
        return {labels: cells[labels] for labels in _nested(cells)}


def lay_out(plan: PlanRecord, spec: TableSpec) -> Layout:
    """An axis that the table does not name nests in its rows: nothing is ever averaged over but seeds."""
    named = spec.rows + spec.columns
    labels = {
        key: _labels(plan.cells, key) for key in dict.fromkeys([*named, *plan.axes, "dataset", "model"])
    }
    unnamed = [key for key in plan.axes if key not in (*named, SWEEP) and len(set(labels[key])) > 1]

    def places(keys: Sequence[str]) -> list[Labels]:
        return [tuple(labels[key][at] for key in keys) for at in range(len(plan.cells))]

    if SWEEP in plan.axes:
        taken = places(named + unnamed)
        unnamed += [SWEEP] * (
            len(set(zip(taken, (cell.result_id for cell in plan.cells), strict=True))) > len(set(taken))
        )
    row_keys = spec.rows + unnamed or ["model" if "dataset" in spec.columns else "dataset"]
    cells: dict[Place, Cell] = {}
    for row, column, cell in zip(places(row_keys), places(spec.columns), plan.cells, strict=True):
        cells.setdefault((row, column), cell)
    return Layout(row_keys, spec.columns, cells)


def _labels(cells: Sequence[Cell], key: str) -> list[str]:
    """Cells that a setting does not change get one label, so that they take one place and not several."""
    texts = [as_text(cell.value_of(key)) or BLANK for cell in cells]
    if "." not in key:  # A variant, a dataset or a sweep keeps its name.
        return texts
    alike: dict[object, dict[str, None]] = defaultdict(dict)
    for cell, text in zip(cells, texts, strict=True):
        alike[cell.result_id][text] = None
    return [" = ".join(alike[cell.result_id]) if key in cell.settings else IGNORED for cell in cells]


def _nested(places: Iterable[Labels]) -> list[Labels]:
    """Grouped by their first label, then by their second, each in the order of the sweep."""
    distinct = list(dict.fromkeys(places))
    orders = [
        {label: rank for rank, label in enumerate(dict.fromkeys(level))}
        for level in zip(*distinct, strict=True)
    ]
    return sorted(
        distinct, key=lambda labels: [order[label] for order, label in zip(orders, labels, strict=True)]
    )
