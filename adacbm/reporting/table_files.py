"""A sweep's tables, in its folder."""

from pathlib import Path

from adacbm.evaluation.names import METRIC_KEYS
from adacbm.files import write
from adacbm.reporting.formats import FORMATS
from adacbm.reporting.tables import Table, make_table
from adacbm.runs.results import Results


def tables_of(results: Results) -> dict[Path, Table]:
    """By file, without its suffix."""
    return {
        results.folder / f"table{number}_{spec.value.replace('/', '_')}": make_table(results, spec)
        for number, spec in enumerate(results.plan.tables, start=1)
    }


def write_tables(results: Results) -> None:
    """Also removes those of an earlier launch that the sweep no longer has, which would look current."""
    current = {
        stem.with_suffix(suffix): render(table)
        for stem, table in tables_of(results).items()
        for suffix, render in FORMATS.items()
    }
    for path, text in current.items():
        write(path, text)
    ours = {key.replace("/", "_") for key in METRIC_KEYS}
    for path in results.folder.glob("table[0-9]*_*"):
        if path not in current and path.suffix in FORMATS and path.stem.partition("_")[2] in ours:
            path.unlink()
