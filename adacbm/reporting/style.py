"""The look of every figure: fit for print and for colour-blind readers. Nothing here uses pyplot.

Build a `matplotlib.figure.Figure` under `@styled()` or `with styled():`, and write it with `save_figure`.
"""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import matplotlib.style
from matplotlib import font_manager
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from adacbm.files import shown, write
from adacbm.reporting.formats import one_line
from adacbm.terminal import warn

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
"""Okabe and Ito's."""
BLUE, RED, GREEN, PURPLE = PALETTE[:4]
GREY = "#666666"
SOFTWARE = "adacbm"
"""In the metadata of each file."""

_FALLBACK_FONTS = ("Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "WenQuanYi Zen Hei")
_SETTINGS = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.dpi": 200,
    "font.size": 9,
    "grid.color": "#DDDDDD",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """The user's own matplotlib settings neither apply inside it nor change."""
    with matplotlib.style.context(["default", _SETTINGS | {"font.family": _fonts()}]):
        yield


def fitted(text: str, width: int, lines: int = 2) -> str:
    """Users' text, wrapped and cut to the room that a figure has for it."""
    return textwrap.fill(one_line(text), width, max_lines=lines, placeholder="…")


def keep_text_plain(figure: Figure) -> None:
    """Users' `$` is a dollar sign. Only matplotlib's own labels, as on a logarithmic axis, are mathematics."""
    for axes in figure.axes:
        axes.get_xticklabels()  # These two fill in the labels.
        axes.get_yticklabels()
    for text in figure.findobj(Text):
        if "$" in text.get_text() and not text.get_text().startswith(r"$\mathdefault"):
            text.set_parse_math(False)


def save_figure(figure: Figure, path: Path) -> None:
    """As PNG or PDF, by the path's suffix."""
    if path.suffix.lower() == ".pdf":
        save_pages([figure], path)
        return
    with _saving(path) as content:
        keep_text_plain(figure)
        figure.savefig(content, format="png", metadata={"Software": SOFTWARE})


def save_pages(figures: Iterable[Figure], path: Path) -> None:
    """One PDF, with a page for each."""
    metadata = {"Creator": SOFTWARE, "CreationDate": None}
    with _saving(path) as content, PdfPages(content, metadata=metadata) as pages:
        for figure in figures:
            keep_text_plain(figure)
            pages.savefig(figure)


@contextlib.contextmanager
def _saving(path: Path) -> Iterator[io.BytesIO]:
    content = io.BytesIO()
    with styled(), warnings.catch_warnings(record=True, action="always") as caught:
        yield content
    write(path, content.getvalue())
    if any("Glyph" in str(warning.message) for warning in caught):
        warn(f"{shown(path)}: some characters are drawn as boxes, as no font that was found has them.")


@cache
def _fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
