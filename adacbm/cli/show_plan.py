"""What a launch is about to do."""

from collections.abc import Callable, Mapping
from pathlib import Path

from adacbm.cli.grids import print_grid
from adacbm.errors import counted
from adacbm.files import shown
from adacbm.settings import as_text
from adacbm.sweep.plan import Plan
from adacbm.terminal import say, warn

MAX_CELLS_LISTED = 500


def show(plan: Plan, is_done: Callable[[str], bool], in_full: bool) -> None:
    record = plan.record(command="")
    done = {member.run_id: is_done(member.run_id) for member in record.members()}
    cells = len(done) // len(record.seeds)
    size = f"{counted(cells, 'cell')} × {counted(len(record.seeds), 'seed')} = {counted(len(done), 'run')}"
    say(f"{record.name}: {size}, {len(done) - sum(done.values()):,} to train", style="bold")
    for data in record.data.values():
        sizes = ", ".join(f"{sum(counts.values()):,} {split}" for split, counts in data.counts.items())
        say(f"  {data.name}: {sizes} {'synthetic ' if data.synthetic else ''}images")
    show_left_out(plan.left_out)
    for note in plan.notes:
        warn(note)
    if not in_full:
        return

    rows = [[*record.axes, "other departures from the defaults", "to train"]]
    for planned, cell in list(zip(plan.cells, record.cells, strict=True))[:MAX_CELLS_LISTED]:
        departures = [key for key in planned.config.departures() if key not in record.axes]
        rows.append(
            [
                *map(as_text, cell.axes.values()),
                " ".join(f"{key}={as_text(cell.settings[key])}" for key in departures),
                str(sum(not done[run_id] for run_id in cell.run_ids)),
            ]
        )
        done |= dict.fromkeys(cell.run_ids, True)  # A later cell with the same runs trains none.
    say()
    print_grid(rows, labels=len(record.axes) + 1)
    if len(record.cells) > MAX_CELLS_LISTED:
        say(f"… and {len(record.cells) - MAX_CELLS_LISTED:,} more cells.")


def show_left_out(left_out: Mapping[str, str]) -> None:
    for name, reason in left_out.items():
        say(f"  Left out {shown(Path(name)) if Path(name).is_absolute() else name}: {reason}")
