"""Every figure that a sweep's results allow, as PNG and PDF."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from adacbm.reporting.figures.ablation import ablation
from adacbm.reporting.figures.chart import Chart
from adacbm.reporting.figures.confusion import confusion_matrices
from adacbm.reporting.figures.curves import curves
from adacbm.reporting.figures.lineup import ImageAccess, Lineup
from adacbm.reporting.figures.reliability import reliability_diagrams
from adacbm.reporting.figures.rivals import rival_explanations
from adacbm.reporting.figures.trends import accuracy_by_amount, anchor_trade_off
from adacbm.reporting.search_figures import search_figures
from adacbm.reporting.style import save_figure, styled
from adacbm.runs.results import Results

_KINDS = (ablation, accuracy_by_amount, anchor_trade_off, curves, confusion_matrices, reliability_diagrams)


@dataclass(frozen=True)
class Saved:
    png: Path
    title: str
    caption: str
    shows_images: bool


def charts(lineup: Lineup, access: ImageAccess) -> Iterator[Chart]:
    for kind in _KINDS:
        yield from kind(lineup)
    yield from rival_explanations(lineup, access)


def of_searches(results: Results) -> list[Saved]:
    """A launch has drawn these."""
    caption = "A search: each candidate's score on validation, and how much each setting mattered."
    return [
        Saved(png, f"The search of {search.cell.name}", caption, shows_images=False)
        for png, search in search_figures(results.plan, results.folder).items()
        if png.is_file()
    ]


@styled()
def save_charts(lineup: Lineup, access: ImageAccess, path_for: Callable[[str], Path]) -> list[Saved]:
    saved = []
    for chart in charts(lineup, access):
        png, pdf = (path_for(f"{chart.name}_{lineup.stem}{suffix}") for suffix in (".png", ".pdf"))
        save_figure(chart.figure, png)
        chart.figure.set_layout_engine("none")  # Laying it out is most of the work.
        save_figure(chart.figure, pdf)
        saved.append(Saved(png, chart.figure.get_suptitle(), chart.caption, chart.shows_images))
    return saved
