"""Each cell's mean with its 95 % interval, for the metrics of the sweep's tables."""

from collections.abc import Iterator
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from adacbm.evaluation.names import metric_of
from adacbm.reporting.captions import metric_title
from adacbm.reporting.figures.chart import Chart, blank, bounds
from adacbm.reporting.figures.lineup import Lineup, only_first
from adacbm.reporting.intervals import about_intervals
from adacbm.reporting.style import BLUE, GREY, fitted
from adacbm.reporting.table_files import specs_of
from adacbm.runs.plan_record import Cell

MAX_ROWS = 40
MAX_PANELS = 4
_AXIS_HEIGHT = 0.7


def ablation(lineup: Lineup) -> Iterator[Chart]:
    cells, keys = lineup.distinct[:MAX_ROWS], _metrics(lineup)
    if len(cells) < 2 or not keys:
        return
    labels = [fitted(lineup.label(cell), 36) for cell in cells]
    row_height = 0.3 if any("\n" in label for label in labels) else 0.22
    figure = blank(f"{lineup.title}: each cell's result", _AXIS_HEIGHT + row_height * len(cells))
    grid = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
    for axes, key in zip(grid, keys, strict=True):
        for row, cell in enumerate(cells):
            _draw(axes, row, lineup, cell, key)
        axes.set_xlabel(fitted(metric_title(key), 64 // len(keys), 3))
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        axes.set_axisbelow(True)
    grid[0].set_yticks(range(len(cells)), labels, size=8)
    grid[0].set_ylim(len(cells) - 0.5, -0.5)
    caption = (
        "A dot is a cell's mean, the ticks below it are its seeds, and a bar is its interval, for a metric "
        "that follows from the predictions. Cells whose bars overlap may still differ: the paired differences "
        f"tell. {about_intervals(lineup.results)}"
    )
    yield Chart("ablation", caption + only_first(len(cells), len(lineup.distinct)), figure)


def _metrics(lineup: Lineup) -> list[str]:
    """Agreement goes too where the accuracy from the words finds no room."""
    asked = dict.fromkeys(key for spec in specs_of(lineup.results) for key in spec.metrics)
    keys = [key for key in asked if any(lineup.results.values(cell, key) for cell in lineup.cells)][
        :MAX_PANELS
    ]
    return [
        key for key in keys if "/agreement" not in key or f"{key.partition('/')[0]}/words_accuracy" in keys
    ]


def _draw(axes: Axes, row: int, lineup: Lineup, cell: Cell, key: str) -> None:
    scale = metric_of(key).scale
    if values := [scale * value for value in lineup.results.values(cell, key)]:
        axes.plot(values, [row + 0.3] * len(values), "|", color=GREY, markersize=4)
        axes.plot(fmean(values), row, "o", color=BLUE, markersize=5)
    if span := bounds(lineup.results, cell, key):
        axes.plot(span, [row, row], color=BLUE)
