"""A table as it is shown, in whatever format."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from adacbm.evaluation.names import Metric

BLANK = "–"

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    text: str
    figures: dict[str, float | None] = field(default_factory=dict)
    """What a spreadsheet gets in the text's place, a column for each. A fraction is in per cent."""
    is_best: bool = False


@dataclass(frozen=True)
class Row:
    labels: Labels
    entries: list[Entry]


@dataclass(frozen=True)
class Table:
    title: str
    row_keys: list[str]
    columns: list[Labels]
    """Each with a label for every level of the header, from the top."""
    rows: list[Row]
    notes: list[str]

    @property
    def caption(self) -> list[str]:
        """The notes, for a format that has bold type."""
        has_best = any(entry.is_best for row in self.rows for entry in row.entries)
        return self.notes + ["Bold: the best mean among the cells that share a dataset and split."] * has_best

    def header(self) -> list[list[tuple[str, int]]]:
        """For each level, its labels and the number of columns that each spans."""
        levels = []
        for level in range(len(self.columns[0])):
            spans = itertools.groupby(column[: level + 1] for column in self.columns)
            levels.append([(labels[-1], len(list(span))) for labels, span in spans])
        return levels

    def header_text(self) -> list[list[str]]:
        """A label stands over the first column that it spans."""
        rows = [
            [text for label, span in level for text in [label, *[""] * (span - 1)]] for level in self.header()
        ]
        return [[key if row is rows[-1] else "" for key in self.row_keys] + row for row in rows]

    def body(self) -> list[list[Entry]]:
        """With the rows' labels, each left out where it only repeats the row above."""
        lines, above = [], Labels()
        for row in self.rows:
            outer = range(len(row.labels) - 1)
            repeated = sum(row.labels[: at + 1] == above[: at + 1] for at in outer)
            lines.append([*map(Entry, [""] * repeated + [*row.labels[repeated:]]), *row.entries])
            above = row.labels
        return lines

    def as_text(self) -> list[list[str]]:
        """One header, then the rows, each whole by itself."""
        header = [", ".join(filter(None, column)) for column in self.columns]
        body = [[*row.labels, *(entry.text for entry in row.entries)] for row in self.rows]
        return [[*self.row_keys, *header], *body]


def figure_text(shown: float, metric: Metric, sign: str = "") -> str:
    return f"{shown:{sign}z.{metric.digits}f}"


def spread_entry(values: Sequence[float], metric: Metric) -> Entry:
    """The mean and standard deviation of the seeds' values."""
    shown = [metric.scale * value for value in values]
    mean = statistics.fmean(shown) if shown else None
    deviation = statistics.stdev(shown) if len(shown) > 1 else None
    text = " ± ".join(figure_text(figure, metric) for figure in (mean, deviation) if figure is not None)
    return Entry(text or BLANK, {"mean": mean, "std": deviation, "runs": len(shown)})
