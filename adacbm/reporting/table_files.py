"""A sweep's tables, in its folder."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

from adacbm.data.dataset import SPLITS
from adacbm.evaluation.names import METRICS, split_of
from adacbm.files import file_name, write
from adacbm.reporting.formats import FORMATS
from adacbm.reporting.table import Table
from adacbm.reporting.tables import make_table
from adacbm.runs.plan_record import TableSpec
from adacbm.runs.results import Results

FURTHER = re.compile(r"table\d+_intervals|table_(inhibition|classes|concept_categories|concept_lengths)")
"""The names of those that `adacbm report` alone writes."""


def specs_of(results: Results) -> list[TableSpec]:
    """The sweep's own, and one for each external test set that they leave out."""
    specs = results.plan.tables
    shown = {split_of(key) for spec in specs for key in spec.metrics}
    return specs + [
        dataclasses.replace(spec, value=[f"{name}/accuracy", f"{name}/balanced_accuracy"], published=False)
        for name in results.external_sets()
        for spec in specs[:1]
        if name not in shown
    ]


def tables_of(results: Results) -> dict[Path, Table]:
    """By file, without its suffix."""
    return {
        results.folder / file_name(f"table{number}_{spec.metrics[0]}"): make_table(results, spec)
        for number, spec in enumerate(specs_of(results), start=1)
    }


def save_tables(tables: Mapping[Path, Table]) -> bool:
    """In every format. Returns whether any file changed."""
    changed = False
    for stem, table in tables.items():
        for suffix, render in FORMATS.items():
            path, content = (
                stem.with_name(stem.name + suffix),
                render(table).encode(errors="backslashreplace"),
            )
            if not (path.is_file() and path.read_bytes() == content):
                write(path, content)
                changed = True
    return changed


def write_tables(results: Results) -> None:
    """Also removes those of an earlier launch or report that no longer hold, which would look current."""
    current = tables_of(results)
    changed = save_tables(current)
    ours = {file_name(f"{split}/{name}") for split in (*SPLITS, *results.external_sets()) for name in METRICS}
    for path in results.folder.glob("table*_*"):
        is_dropped = re.sub(r"^table\d+_", "", path.stem) in ours and path.with_suffix("") not in current
        if path.suffix in FORMATS and (is_dropped or (changed and FURTHER.fullmatch(path.stem))):
            path.unlink()
