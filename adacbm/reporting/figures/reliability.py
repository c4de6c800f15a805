"""Reliability diagrams on the test split, before and after temperature scaling."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from adacbm.evaluation.calibration import BINS, expected_calibration_error, reliability_bins
from adacbm.reporting.figures.chart import Chart, looks, panels
from adacbm.reporting.figures.lineup import MAX_CELLS, Lineup, only_first
from adacbm.reporting.style import GREY, fitted
from adacbm.runs.plan_record import Cell

_TICKS = (0, 50, 100)


def reliability_diagrams(lineup: Lineup) -> Iterator[Chart]:
    cells = lineup.distinct[:MAX_CELLS]
    figure, grid, across = panels(f"{lineup.title}: reliability on the test split", len(cells), 4, 1)
    is_scaled = False
    for axes, cell in zip(grid, cells, strict=True):
        logits, labels = _first_seed(lineup, cell)
        is_scaled |= len(logits) > 1
        axes.plot([0, 100], [0, 100], color=GREY, linewidth=0.6, zorder=0)
        for (name, own), style in zip(logits.items(), looks(range(2)), strict=False):
            _draw(axes, name, own, labels, style)
        axes.legend(loc="upper left", fontsize=7, handlelength=1, borderaxespad=0).set_in_layout(False)
        axes.set(xlim=(0, 104), xticks=_TICKS, xlabel="confidence (%)")
        axes.set(ylim=(-4, 104 + 7 * across), yticks=_TICKS, ylabel="accuracy (%)")
        axes.set_title(fitted(lineup.label(cell), 84 // across), size=9)
        axes.set_box_aspect(1)
        axes.label_outer()
    caption = (
        f"Accuracy against confidence in {BINS} bins, for each cell's first finished seed. A marker's area follows "
        "its images, and one below the diagonal is too sure. ECE is the expected calibration error. "
    )
    caption += (
        "Scaled: with the temperature that was fitted on the validation split."
        if is_scaled
        else "No temperature was fitted on a validation split, so none is applied."
    )
    yield Chart("reliability", caption + only_first(len(cells), len(lineup.distinct)), figure)


def _first_seed(lineup: Lineup, cell: Cell) -> tuple[dict[str, NDArray[Any]], NDArray[Any]]:
    """Logits by the name of their line, and labels. Each fold has a temperature of its own."""
    results = lineup.results
    stored = results.stored_ids(lineup.finished(cell)[0])
    folds = [own for run_id in stored for own in results.predictions(run_id, "test")]
    temperatures = [(results.store.result(run_id) or {}).get("temperature") for run_id in stored]
    logits = {"as trained": np.concatenate([fold.logits for fold in folds])}
    if all(temperatures):
        logits["scaled"] = np.concatenate(
            [one.logits / t for one, t in zip(folds, temperatures, strict=True)]
        )
    return logits, np.concatenate([fold.labels for fold in folds])


def _draw(axes: Axes, name: str, logits: NDArray[Any], labels: NDArray[Any], style: dict[str, Any]) -> None:
    bins = reliability_bins(logits, labels)
    confidence, accuracy = [100 * one.confidence for one in bins], [100 * one.accuracy for one in bins]
    label = f"{name}: ECE {100 * expected_calibration_error(logits, labels):.1f} %"
    axes.plot(confidence, accuracy, label=label, **style)[0].set(linewidth=0.7, markersize=2.5)
    areas = [200 * one.count / len(labels) for one in bins]
    axes.scatter(
        confidence, accuracy, areas, style["color"], marker=style["marker"], alpha=0.7, lw=0, clip_on=False
    )
