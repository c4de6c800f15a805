"""What a launch is about to do."""

from collections.abc import Callable, Mapping
from pathlib import Path

from adacbm.cli.grids import print_grid
from adacbm.errors import counted, some_of
from adacbm.files import shown
from adacbm.runs.folds import folds_together
from adacbm.runs.plan_record import Cell, PlanRecord
from adacbm.runs.store import RunStore
from adacbm.settings import as_text
from adacbm.sweep.describe import Describer
from adacbm.sweep.plan import Plan
from adacbm.terminal import say, warn

MAX_CELLS_LISTED = 500


def show(plan: Plan, is_done: Callable[[str], bool], store: RunStore) -> None:
    _show_size(plan, Describer(plan).record(), is_done, store)


def _show_size(plan: Plan, record: PlanRecord, is_done: Callable[[str], bool], store: RunStore) -> None:
    search, together = plan.sweep.search, folds_together(record.cells)
    seeds, run_ids = len(record.seeds), [member.run_id for member in record.members()]
    if search:
        studies = counted(len({cell.study for cell in record.cells}), "study", "studies")
        size = f"{studies} × {counted(search.settings.trials, 'candidate')}, then {counted(seeds, 'seed')} of each best"
    else:
        size = f"{_cells(len(run_ids) // seeds, together)} × {counted(seeds, 'seed')}"
        size += f" = {counted(len(run_ids), 'run')}"
        run_ids = [run_id for run_id in run_ids if not is_done(run_id)]
        size += f", {len(run_ids):,} to train"
    say(f"{record.name}: {size}", style="bold")
    for key, folds in {cells[0].data: len(cells) for cells in together}.items():
        data, which = record.data[key], f" in the first of {folds} folds" if folds > 1 else ""
        sizes = ", ".join(f"{sum(counts.values()):,} {split}" for split, counts in data.counts.items())
        say(f"  {data.name}: {sizes} {'synthetic ' if data.synthetic else ''}images{which}")
    if search:
        how = f"sampler {search.settings.sampler}, pruner {search.settings.pruner}"
        say(f"  Searching {', '.join(search.parameters)} by {record.metric} ({how})")
    show_left_out(plan.left_out)
    for note in [*plan.notes, *record.idle_axes()]:
        warn(note)
    if damaged := [run_id for run_id in run_ids if store.is_damaged(run_id)]:
        warn(
            f"files are missing or changed in {counted(len(damaged), 'stored run')}, to be redone: {some_of(damaged)}."
        )


def _cells(count: int, together: list[list[Cell]]) -> str:
    """`count` takes each fold for a cell. It stays so if the cells differ in their number of folds."""
    folds, *others = {len(cells) for cells in together} or {1}
    if others or folds == 1:
        return counted(count, "cell")
    return f"{counted(count // folds, 'cell')} × {folds} folds"


def show_dry_run(plan: Plan, is_done: Callable[[str], bool], store: RunStore) -> None:
    record, seen = Describer(plan).record(), set[str]()
    _show_size(plan, record, is_done, store)
    for line in dict.fromkeys(f"{name}: {reason}" for (name, *_), reason in plan.finder.ungenerated.items()):
        say(f"  Not counted yet, {line}")
    rows = [[*record.axes, "other departures from the defaults", "to train"]]
    for planned, cell in list(zip(plan.cells, record.cells, strict=True))[:MAX_CELLS_LISTED]:
        departures = [key for key in planned.config.departures() if key not in record.axes]
        undone = [run_id for run_id in cell.run_ids if run_id not in seen and not is_done(run_id)]
        seen.update(cell.run_ids)
        rows.append(
            [
                *map(as_text, cell.axes.values()),
                " ".join(f"{key}={as_text(cell.settings[key])}" for key in departures),
                "search" if planned.is_searching else str(len(undone)),
            ]
        )
    say()
    print_grid(rows, labels=len(record.axes) + 1)
    if len(record.cells) > MAX_CELLS_LISTED:
        say(f"… and {len(record.cells) - MAX_CELLS_LISTED:,} more cells.")


def show_left_out(left_out: Mapping[str, str]) -> None:
    for name, reason in left_out.items():
        say(f"  Left out {shown(Path(name)) if Path(name).is_absolute() else name}: {reason}")
