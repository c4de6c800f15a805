"""Confusion matrices on the test split."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from adacbm.reporting.figures.chart import Chart, panels
from adacbm.reporting.figures.lineup import MAX_CELLS, Lineup, only_first
from adacbm.reporting.style import fitted

_CLASSES_ACROSS = 24
"""As many figures as fit side by side."""
_MAX_CLASSES_NAMED = 50
_MAX_ROWS = 5


def confusion_matrices(lineup: Lineup) -> Iterator[Chart]:
    runs = lineup.results.runs
    classes = runs[lineup.finished(lineup.cells[0])[0]].classes
    room = max(1, min(4, _CLASSES_ACROSS // len(classes)))
    cells = lineup.distinct[: min(MAX_CELLS, room * _MAX_ROWS, room**3)]
    figure, grid, across = panels(f"{lineup.title}: confusion on the test split (%)", len(cells), room, 0.85)
    names = [fitted(name, 22, 1) for name in classes] if len(classes) <= _MAX_CLASSES_NAMED else []
    for axes, cell in zip(grid, cells, strict=True):
        _draw(axes, np.sum([runs[run_id].confusion["test"] for run_id in lineup.finished(cell)], axis=0))
        axes.set_title(fitted(lineup.label(cell), 72 // across), size=9)
        axes.set_yticks(range(len(names)), names, size=7)
        axes.set_xticks(range(len(names)), names, size=7, rotation=40, ha="right", rotation_mode="anchor")
        axes.set(ylabel="true", xlabel="predicted")
        axes.label_outer(remove_inner_ticks=True)
    figure.set_layout_engine("compressed")
    caption = (
        "Of each class's test images (a row), the per cent that were given each class (a column), over all "
        "seeds. Darker is more. The diagonal is each class's sensitivity."
    )
    yield Chart("confusion", caption + only_first(len(cells), len(lineup.distinct)), figure)


def _draw(axes: Axes, counts: NDArray[Any]) -> None:
    """The row of a class that has no test image stays empty."""
    shares = 100 * np.ma.divide(counts, counts.sum(axis=1, keepdims=True))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if len(counts) <= _CLASSES_ACROSS:
        for (row, column), share in np.ma.ndenumerate(shares):
            text, colour = "<1" if 0 < share < 1 else f"{share:.0f}", "white" if share > 60 else "black"
            axes.text(column, row, text, ha="center", va="center", size=7, color=colour, in_layout=False)
