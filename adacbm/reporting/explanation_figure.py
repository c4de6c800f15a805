"""The paper's Fig. 2: an image with bars for its concepts' contributions and cosines, and for their shares."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from adacbm.evaluation.explanation import Explanation, marked, signed
from adacbm.evaluation.meaning import agreement_text, is_low
from adacbm.reporting.notices import ABOUT_CONCEPTS, NOT_A_DEVICE, about_marks, about_meaning
from adacbm.reporting.style import (
    BLUE,
    GREEN,
    GREY,
    PURPLE,
    RED,
    fitted,
    keep_text_plain,
    save_figure,
    save_pages,
    styled,
)
from adacbm.terminal import progress

WIDTH = 12
"""In inches, as are the heights."""
_BAR_HEIGHT, _TITLES_HEIGHT, _LINE_HEIGHT = 0.36, 1.0, 0.16
_MAX_PIXELS = 30_000
_PHRASE_WIDTH = 36


def write_png(explanations: Sequence[Explanation], path: Path, top: int) -> None:
    save_figure(draw_explanations(explanations, top), path)


def write_pdf(explanations: Sequence[Explanation], path: Path, top: int) -> None:
    def pages() -> Iterator[Figure]:
        with progress("Drawing", len(explanations)) as bar:
            for case in explanations:
                yield draw_explanations([case], top)
                bar.advance(1)

    save_pages(pages(), path)


@styled()
def draw_explanations(explanations: Sequence[Explanation], top: int = 5) -> Figure:
    """A row for each image."""
    bars = max(4, *(len(case.contrast(top)) + 2 for case in explanations))
    first = explanations[0]
    footer = [*about_meaning(first.meaning), *about_marks(first.concepts), f"{ABOUT_CONCEPTS} {NOT_A_DEVICE}"]
    heights = [*(_TITLES_HEIGHT + bars * _BAR_HEIGHT for _ in explanations), (len(footer) + 1) * _LINE_HEIGHT]
    figure = Figure(figsize=(WIDTH, sum(heights)), dpi=min(200, _MAX_PIXELS / sum(heights)))
    figure.set_layout_engine("constrained", h_pad=0.08, hspace=0)
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    for row, case in enumerate(explanations):
        _draw_case(figure.add_subfigure(grid[row]), case, top)
    figure.text(0.005, 0.06 / sum(heights), "\n".join(footer), size=7, linespacing=1.5)
    keep_text_plain(figure)
    return figure


def _draw_case(row: FigureBase, case: Explanation, top: int) -> None:
    title = f"{_end_of(case.image, 70)}: {fitted(case.verdict, 70, 1)}"
    if case.excluded:
        without = fitted("”, “".join(case.excluded), 80, 1)
        title += f"\nWithout “{without}”. Before: {fitted(case.before.verdict, 70, 1)}"
    row.suptitle(title, x=0.005, ha="left", weight="bold", size=10)
    picture, contributions, cosines, agreements, shares = row.subplots(
        1, 5, width_ratios=[1.8, 1, 0.9, 0.7, 1.3]
    )
    picture.imshow(case.picture.thumbnail(), interpolation="none")
    picture.set_axis_off()

    own = case.top(top)
    phrases = [fitted(marked(concept), _PHRASE_WIDTH) for concept in own.to_dict("records")]
    _draw_bars(contributions, phrases, list(own["contribution"]), RED)
    contributions.set_title("Contribution", loc="left")
    _draw_bars(cosines, [""] * len(own), list(own["cosine"]), BLUE, digits=3)
    cosines.set_title("Cosine", loc="left")
    for at, value in enumerate(own["agreement_within_class"]):
        agreements.text(
            0.2, at, agreement_text(value), va="center", size=8, color=RED if is_low(value) else "black"
        )
    agreements.set_ylim(cosines.get_ylim())
    agreements.set_axis_off()
    agreements.set_title("Agreement", loc="left")

    largest, rest = case.contrast(top), case.rest(top)
    pairs = zip(largest["concept"], largest["class"], strict=True)
    labels = [*(fitted(f"{phrase} ({name})", 42) for phrase, name in pairs), *rest]
    colors = [GREEN if share > 0 else PURPLE for share in largest["share"]] + [GREY] * len(rest)
    _draw_bars(shares, labels, [*largest["share"], *rest.values()], colors)
    sides = f"For {fitted(case.prediction, 30, 1)} (+) or {fitted(case.runner_up, 30, 1)} (−)"
    shares.set_title(sides, loc="right")


def _draw_bars(
    axes: Axes, labels: list[str], values: list[float], color: str | list[str], digits: int = 2
) -> None:
    bars = axes.barh(np.arange(len(values)), values, height=0.6, color=color)
    axes.bar_label(bars, [signed(value, digits) for value in values], padding=2, size=8)
    low, high = min([0, *values]), max([0, *values])
    room = 0.55 * (high - low or 1)  # For the figures at the bars' ends.
    axes.set(xlim=(low - room * (low < 0), high + room * (high > 0 or low == 0)), xticks=[])
    axes.set_ylim(max(len(values), 1) - 0.5, -0.5)
    axes.set_yticks(range(len(values)), labels, size=8)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.axvline(0, color="black", linewidth=0.8, clip_on=False)


def _end_of(path: str, length: int) -> str:
    return fitted(path if len(path) <= length else f"…{path[1 - length :]}", length, 1)
