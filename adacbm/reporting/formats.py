"""A table as Markdown, LaTeX (booktabs) and CSV. In each, users' text stays text."""

import re

from adacbm.files import csv_text
from adacbm.reporting.tables import Table

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_SPECIAL = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # At the start of a row, these two would be read as arguments of the `\\` before it.
        "*": "{*}",
        "±": r"$\pm$",
        "–": "--",
    }
)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))


def _latex_text(text: str) -> str:
    return _one_line(text).translate(_LATEX_SPECIAL)


def _padded(rows: list[list[str]], labels: int) -> list[list[str]]:
    """So that the source reads well too: labels to the left, figures to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [cell.ljust(widths[at]) if at < labels else cell.rjust(widths[at]) for at, cell in enumerate(row)]
        for row in rows
    ]


def as_markdown(table: Table) -> str:
    labels = len(table.row_keys)
    header, *body = _padded([[markdown_text(cell) for cell in row] for row in table.as_text()], labels)
    rule = ["-" * (len(cell) - 1) + ("-" if at < labels else ":") for at, cell in enumerate(header)]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    notes = [f"- {markdown_text(note)}" for note in table.notes]
    return "\n".join([f"**{markdown_text(table.title)}**", "", *lines, "", *notes, ""])


def as_latex(table: Table) -> str:
    labels = len(table.row_keys)
    rows = _padded([[_latex_text(cell) for cell in row] for row in table.as_text()], labels)
    header, *body = (f"    {' & '.join(row)} \\\\" for row in rows)
    caption = _latex_text(" ".join([f"{table.title}.", *table.notes]))
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"  \centering",
            rf"  \caption{{{caption}}}",
            r"  \medskip",
            rf"  \begin{{tabular}}{{{'l' * labels}{'c' * (len(table.columns) + 1)}}}",
            r"    \toprule",
            header,
            r"    \midrule",
            *body,
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{table}",
            "",
        ]
    )


def as_csv(table: Table) -> str:
    """With each figure in a column of its own, so that a spreadsheet reads it as a number."""
    header = [f"{column} {figure}" for column in table.columns for figure in ("mean", "std", "runs")]
    body = [
        [
            *row.labels,
            *(
                None if figure is None else round(figure, 4)
                for entry in row.entries
                for figure in (entry.mean, entry.deviation, entry.runs)
            ),
            row.largest_class,
        ]
        for row in table.rows
    ]
    return csv_text([[*table.row_keys, *header, "largest class"], *body])


FORMATS = {".md": as_markdown, ".tex": as_latex, ".csv": as_csv}
