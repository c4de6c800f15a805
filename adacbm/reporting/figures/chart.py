"""What all of a sweep's figures share: their size, their panels, their legend and the look of their lines."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adacbm.evaluation.names import metric_of
from adacbm.reporting.intervals import interval
from adacbm.reporting.style import PALETTE, fitted
from adacbm.runs.plan_record import Cell
from adacbm.runs.results import Results

WIDTH = 7.2
"""In inches, as are the heights: a journal's two columns."""
_TITLE_HEIGHT, _LABELS_HEIGHT, _LEGEND_ROW_HEIGHT = 0.35, 0.5, 0.2
_LETTERS_ACROSS = 105
_COLOURS = PALETTE[:7]  # A yellow line is lost on white.
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "osD^vPX"


@dataclass(frozen=True)
class Chart:
    name: str
    """With which its files' names begin."""
    caption: str
    figure: Figure
    shows_images: bool = False


def blank(title: str, height: float) -> Figure:
    figure = Figure(figsize=(WIDTH, height + _TITLE_HEIGHT))
    figure.suptitle(fitted(title, 80, 1), weight="bold", size=10)
    return figure


def panels(title: str, count: int, most_across: int, aspect: float) -> tuple[Figure, list[Axes], int]:
    """As square a grid as may be, and how many stand across it. Each is `aspect` times as high as wide."""
    across = min(most_across, count if count < 4 else math.ceil(math.sqrt(count)))
    down = math.ceil(count / across)
    figure = blank(title, down * aspect * WIDTH / max(across, min(2, most_across)) + _LABELS_HEIGHT)
    return figure, [figure.add_subplot(down, across, number + 1) for number in range(count)], across


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Below the panels, which keep their height."""
    texts = [fitted(label, 90, 1) for label in labels]
    across = max(1, min(len(texts), _LETTERS_ACROSS // (max(map(len, texts)) + 10)))
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_HEIGHT * math.ceil(len(texts) / across))
    figure.legend(handles, texts, loc="outside lower center", ncols=across, handlelength=3, fontsize=8)


def looks(families: Sequence[Hashable]) -> list[dict[str, Any]]:
    """For each line. A family shares a colour and a marker, and its members differ in their dashes."""
    order = list(dict.fromkeys(families))
    numbers = [order.index(family) % len(_COLOURS) for family in families]
    if len(order) == 1 or max(map(numbers.count, numbers)) > len(_DASHES):
        numbers = [at % len(_COLOURS) for at in range(len(families))]
    return [
        {
            "color": _COLOURS[number],
            "marker": _MARKERS[number],
            "linestyle": _DASHES[numbers[:at].count(number) % len(_DASHES)],
            "markersize": 4,
            "linewidth": 1.2,
        }
        for at, number in enumerate(numbers)
    ]


def bounds(results: Results, cell: Cell, key: str) -> list[float]:
    """Of its interval, as shown, if it has one."""
    found = interval(results, cell, key)
    return [metric_of(key).scale * bound for bound in (found.low, found.high)] if found else []
