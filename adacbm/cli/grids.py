"""Rows of text as a table in the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len

from adacbm.terminal import printable, say


def print_grid(rows: Sequence[Sequence[str]], labels: int, headers: int = 1) -> None:
    """The first `headers` rows are the header; the first `labels` columns are text, the rest figures.

    Padded by hand, as a table that fits itself to a narrow terminal cuts figures short.
    """
    texts = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        return "   ".join(
            cell + gaps[at] if at < labels else gaps[at] + cell for at, cell in enumerate(row)
        ).rstrip()

    for row in texts[:headers]:
        say(line(row), style="bold")
    say(line(["─" * width for width in widths]), style="dim")
    for row in texts[headers:]:
        say(line(row))
