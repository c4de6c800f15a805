"""Which differences are real: each cell's interval, and its paired difference from a reference cell."""

import contextlib

from adacbm.errors import InputError, counted, some_of
from adacbm.evaluation.bootstrap import Interval, holm
from adacbm.evaluation.names import Metric, metric_of
from adacbm.evaluation.weighted import FROM_PREDICTIONS
from adacbm.reporting.captions import capitalised, metric_title, notes_on
from adacbm.reporting.intervals import COVERS, difference, interval
from adacbm.reporting.layout import IGNORED, lay_out, runs_of
from adacbm.reporting.table import BLANK, Entry, Labels, Row, Table, as_shown, figure_text
from adacbm.reporting.tables import as_asked, entry_of
from adacbm.runs.plan_record import Cell, PlanRecord, TableSpec
from adacbm.runs.results import Results
from adacbm.runs.where import cells_where

FEW_GROUPS = 20


def differences_table(results: Results, spec: TableSpec) -> Table | None:
    """A row for each cell and metric. None if there is no interval to give."""
    results = as_asked(results, spec)
    layout = lay_out(results.plan, spec)
    cells = layout.listed()
    keys = [key for key in spec.metrics if key.partition("/")[2] in FROM_PREDICTIONS]
    own = {(key, labels): interval(results, cell, key) for key in keys for labels, cell in cells.items()}
    if not any(own.values()):
        return None
    references = _references(results.plan, cells, spec)
    pairs = {
        (key, labels): (key, runs_of(cells[labels]), runs_of(cells[references[labels]]))
        for key, labels in own
    }
    gaps = {
        pair: gap
        for (key, labels), pair in pairs.items()
        if pair[1] != pair[2] and (gap := difference(results, cells[labels], cells[references[labels]], key))
    }
    corrected = dict(zip(gaps, holm([gap.p or 0 for gap in gaps.values()]), strict=True))

    rows = []
    for (key, labels), found in own.items():
        metric, pair = metric_of(key), pairs[key, labels]
        entries = [entry_of(results, cells[labels], key), _bounds(found, metric)]
        entries.append(Entry(f"{found.groups:,}", {"": found.groups}) if found else Entry(BLANK))
        if gap := gaps.get(pair):
            against = " ".join(
                b for a, b in zip(labels, references[labels], strict=True) if b not in (a, IGNORED)
            )
            shown = as_shown(gap.value, metric)
            entries += [Entry(against), Entry(figure_text(shown, metric, "+"), {"": shown})]
            entries += [_bounds(gap, metric, "+"), _p_value(gap.p or 0), _p_value(corrected[pair])]
        elif gaps:
            entries += [Entry("reference" if pair[1] == pair[2] else BLANK), *[Entry(BLANK)] * 4]
        rows.append(Row((metric_title(key),) * (len(keys) > 1) + labels, entries))

    columns: list[Labels] = [("mean",), ("95 % interval",), ("groups",)]
    notes = [*notes_on(results, keys), COVERS]
    if gaps:
        columns = [("", *column) for column in columns]
        columns += [("paired difference", one) for one in ("from", "mean", "95 % interval", "p", "Holm's p")]
        notes.append(
            f"Holm's p corrects for this table's {counted(len(gaps), 'comparison')}; the intervals do not. "
            "Above 0.05, these cases can't tell the two apart, which does not make them equal."
        )
    if few := sorted({found.groups for found in own.values() if found and found.groups < FEW_GROUPS}):
        notes.append(f"With only {some_of(few)} groups, an interval is rough.")
    title = capitalised(metric_title(keys[0])) if len(keys) == 1 else "Results"
    title += ", with intervals" + " and paired differences" * bool(gaps)
    return Table(title, ["metric"] * (len(keys) > 1) + layout.keys, columns, rows, notes)


def _references(plan: PlanRecord, cells: dict[Labels, Cell], spec: TableSpec) -> dict[Labels, Labels]:
    """For each cell, the most alike of those that the table names. If it names none, its data's first."""
    named: list[Labels] = []
    with contextlib.suppress(InputError):  # The command line may have replaced the axis that it is on.
        wanted = {runs_of(cell) for cell in cells_where(plan, spec.reference)} if spec.reference else set()
        named = [labels for labels, cell in cells.items() if runs_of(cell) in wanted]
    firsts = {cell.data: labels for labels, cell in reversed(cells.items())}

    def reference(labels: Labels, cell: Cell) -> Labels:
        def distance(other: Labels) -> tuple[bool, int]:
            return cells[other].data != cell.data, sum(a != b for a, b in zip(labels, other, strict=True))

        alike = [one for one in named if cells[one].settings["dataset"] == cell.settings["dataset"]]
        return min(alike, key=distance, default=firsts[cell.data])

    return {labels: reference(labels, cell) for labels, cell in cells.items()}


def _bounds(found: Interval | None, metric: Metric, sign: str = "") -> Entry:
    if found is None:
        return Entry(BLANK)
    low, high = as_shown(found.low, metric), as_shown(found.high, metric)
    text = f"{figure_text(low, metric, sign)} to {figure_text(high, metric, sign)}"
    return Entry(text, {"low": low, "high": high})


def _p_value(p: float) -> Entry:
    return Entry("< 0.001" if p < 0.001 else f"{p:.3f}", {"": p})
