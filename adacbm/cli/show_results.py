"""A sweep's results as they stand: its tables, its searches, its best cells and its failures."""

import contextlib
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from adacbm.cli.grids import print_grid
from adacbm.data.dataset import SPLIT_TITLES
from adacbm.errors import InputError, counted, some_of
from adacbm.evaluation.names import METRICS, as_figure
from adacbm.reporting.table import Table
from adacbm.reporting.table_files import tables_of
from adacbm.runs.best import choose_best
from adacbm.runs.contenders import controls_of
from adacbm.runs.folds import NEED_PREDICTIONS, is_pooled
from adacbm.runs.plan_record import Cell
from adacbm.runs.results import Results
from adacbm.runs.search_record import epochs_saved, searches
from adacbm.settings import Value, as_text
from adacbm.terminal import complain, say

MAX_REASONS_SHOWN = 10


def show_results(results: Results, tables: Collection[Table] | None = None) -> None:
    """`tables` are by default the sweep's plain ones."""
    show_searches(results)
    if len((pooled := results.pooled()).plan.cells) == 1:
        _show_every_metric(pooled, pooled.plan.cells[0])
    show_tables(tables or tables_of(results).values())
    show_best(results, among_at_least=2)


def show_tables(tables: Collection[Table]) -> None:
    """Their notes follow together, as most are the same."""
    for table in tables:
        say()
        say(table.title, style="bold")
        header, body = table.header_text(), [[entry.text for entry in row] for row in table.body()]
        print_grid(header + body, labels=len(table.row_keys), headers=len(header))
    say()
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        say(note, style="dim")


def show_best(results: Results, among_at_least: int) -> None:
    cells = Counter(cell.dataset for cell in results.pooled().plan.cells)
    has_controls = any(map(controls_of, results.plan.cells))
    with contextlib.suppress(InputError):  # Nothing has finished, or there is no validation to choose by.
        for choice in choose_best(results):
            if choice.cell_mean is not None and cells[choice.dataset] >= among_at_least:
                figure = as_figure(choice.metric, choice.cell_mean)
                aside = ", controls aside" if has_controls and not controls_of(choice.member.cell) else ""
                say(f"Best mean {choice.metric}{aside}: {choice.cell_name} ({figure})")


def show_searches(results: Results) -> None:
    plan = results.plan
    if plan.search is None:
        return
    rows = [["cell", *plan.search.parameters, plan.metric, "tried", "pruned"]]
    for search in searches(plan):
        best, states = search.best, Counter(one.state for one in search.candidates)
        rows.append(
            [
                search.cell.name,
                *(_rounded(best.cell.value_of(key)) if best else "–" for key in plan.search.parameters),
                as_figure(plan.metric, best.value) if best and best.value is not None else "–",
                f"{len(search.candidates)}/{plan.search.trials}",
                str(states["pruned"]) + (f", {states['diverged']} diverged" if states["diverged"] else ""),
            ]
        )
    say()
    say("Each search's best candidate, on the first seed", style="bold")
    print_grid(rows, labels=1)
    saved, in_full = epochs_saved(plan.search)
    if saved:
        say(
            f"Pruning saved {saved:,} of the candidates' {in_full:,} epochs ({100 * saved / in_full:.0f} %).",
            style="dim",
        )


def show_failures(failures: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for name, reason in failures.items():
        by_reason[reason].append(name)
    if by_reason:
        complain(f"\n{counted(len(failures), 'run')} failed:")
    for reason, names in list(by_reason.items())[:MAX_REASONS_SHOWN]:
        complain(f"  {some_of(names, 3)}: {reason}")
    if len(by_reason) > MAX_REASONS_SHOWN:
        complain("  The other reasons are in results.csv.")


def _show_every_metric(results: Results, cell: Cell) -> None:
    """Of pooled folds, without the two that would have their predictions read at every launch."""

    def mean(key: str) -> str:
        values = results.values(cell, key)
        return as_figure(key, statistics.fmean(values)) if values else "–"

    splits = [split for split in SPLIT_TITLES if results.values(cell, f"{split}/loss")]
    names = [name for name in METRICS if not (is_pooled(cell) and name in NEED_PREDICTIONS)]
    rows = [[METRICS[name].title, *(mean(f"{split}/{name}") for split in splits)] for name in names]
    if splits:
        say()
        scored = [row for row in rows if set(row[1:]) != {"–"}]
        print_grid([["metric", *(SPLIT_TITLES[split] for split in splits)], *scored], labels=1)


def _rounded(value: Value) -> str:
    return f"{value:.3g}" if isinstance(value, float) else as_text(value) or "–"
