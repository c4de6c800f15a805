"""An ablation table: cells pivoted into rows and columns, each as mean and deviation over its seeds."""

import statistics
from dataclasses import dataclass

from adacbm.data.dataset import SPLIT_TITLES
from adacbm.errors import counted
from adacbm.evaluation.names import metric_of, split_of
from adacbm.runs.plan_record import Cell, PlanRecord, TableSpec
from adacbm.runs.results import Results
from adacbm.settings import as_text

BLANK = "–"

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """As shown: a fraction is in per cent."""

    mean: float | None
    deviation: float | None
    runs: int
    text: str


@dataclass(frozen=True)
class Row:
    labels: Labels
    entries: list[Entry]
    largest_class: str


@dataclass(frozen=True)
class Table:
    title: str
    row_keys: list[str]
    columns: list[str]
    rows: list[Row]
    notes: list[str]

    def as_text(self) -> list[list[str]]:
        """The header, then the rows."""
        body = [[*row.labels, *(entry.text for entry in row.entries), row.largest_class] for row in self.rows]
        return [[*self.row_keys, *self.columns, "largest class"], *body]


def make_table(results: Results, spec: TableSpec) -> Table:
    plan = results.plan
    # An axis that the table does not name nests in its rows: nothing is ever averaged over but seeds.
    unnamed = [
        key for key, values in plan.axes.items() if len(values) > 1 and key not in spec.rows + spec.columns
    ]
    row_keys = spec.rows + unnamed or ["model" if "dataset" in spec.columns else "dataset"]
    grid: dict[Labels, dict[Labels, Cell]] = {}
    for cell in plan.cells:
        grid.setdefault(_labels(cell, row_keys), {}).setdefault(_labels(cell, spec.columns), cell)
    columns = list(dict.fromkeys(_labels(cell, spec.columns) for cell in plan.cells))

    rows = [
        Row(
            labels,
            [_entry(results, grid[labels].get(column), spec.value) for column in columns],
            _largest_class(plan, list(grid[labels].values()), split_of(spec.value)),
        )
        for labels in _nested(list(grid))
    ]
    metric = metric_of(spec.value)
    what = f"{SPLIT_TITLES[split_of(spec.value)]} {metric.title}"
    title = what[0].upper() + what[1:] + (" (%)" if metric.is_fraction else "")
    title += f" by {', '.join(spec.columns)}" if spec.columns else ""
    headers = [", ".join(column) or metric.title for column in columns]
    return Table(title, row_keys, headers, rows, _notes(plan, rows))


def _labels(cell: Cell, keys: list[str]) -> Labels:
    return tuple(as_text(cell.value_of(key)) or BLANK for key in keys)


def _nested(rows: list[Labels]) -> list[Labels]:
    """Grouped by their first label, then by their second, each in the order of the sweep."""
    orders = [
        {label: rank for rank, label in enumerate(dict.fromkeys(level))} for level in zip(*rows, strict=True)
    ]
    return sorted(
        rows, key=lambda labels: [order[label] for order, label in zip(orders, labels, strict=True)]
    )


def _entry(results: Results, cell: Cell | None, key: str) -> Entry:
    scale, digits = (100, 1) if metric_of(key).is_fraction else (1, 3)
    values = [scale * value for value in results.values(cell, key)] if cell else []
    if cell is None or not values:
        statuses = {results.runs[run_id].status for run_id in cell.run_ids} or {"pending"} if cell else set()
        return Entry(None, None, 0, next((word for word in ("failed", "pending") if word in statuses), BLANK))
    mean, deviation = statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None
    text = f"{mean:.{digits}f}" + ("" if deviation is None else f" ± {deviation:.{digits}f}")
    if len(values) < len(cell.run_ids):
        text += f" ({len(values)} of {len(cell.run_ids)})"
    return Entry(mean, deviation, len(values), text)


def _largest_class(plan: PlanRecord, cells: list[Cell], split: str) -> str:
    all_counts = (plan.data[cell.data].counts.get(split) for cell in cells)
    shares = [
        f"{100 * max(counts.values()) / sum(counts.values()):.1f}" if counts else BLANK
        for counts in all_counts
    ]
    return shares[0] if len(set(shares)) == 1 else " / ".join(shares)


def _notes(plan: PlanRecord, rows: list[Row]) -> list[str]:
    seeds = len(plan.seeds)
    encoders = dict.fromkeys(as_text(cell.settings["encoder"]) for cell in plan.cells)
    notes = [
        f"{'Mean ± standard deviation over' if seeds > 1 else 'From'} {counted(seeds, 'seed')}, after the last "
        f"epoch. Encoder: {', '.join(encoders)}.",
        "Largest class: its share (%) of the split's images, which is the accuracy of always naming it.",
    ]
    if plan.search:
        searched = f"{', '.join(plan.search.parameters)} searched for each cell"
        notes.append(
            f"With {searched}: the best of {counted(plan.search.trials, 'candidate')} by {plan.metric}."
        )
    if any(0 < entry.runs < seeds for row in rows for entry in row.entries):
        notes.append(f"(n of {seeds}): only that many seeds have a result.")
    notes += plan.idle_axes()
    for data in plan.data.values():
        if data.synthetic:
            notes.append(f"{data.name} is synthetic: its figures say nothing about real images.")
        notes += [f"{data.name}: {caveat}" for caveat in data.caveats]
    return list(dict.fromkeys(notes))
