"""`adacbm status`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from adacbm.cli import options
from adacbm.errors import InputError
from adacbm.files import shown
from adacbm.terminal import say, warn

if TYPE_CHECKING:
    from adacbm.runs.results import Results
    from adacbm.runs.store import RunStore
    from adacbm.runs.sweep_lock import Holder

_STATUSES = ("done", "pending", "failed")


def status(
    sweep: Annotated[
        str | None, typer.Argument(metavar="[SWEEP]", help="With none, lists the sweeps.")
    ] = None,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Show how far a sweep has come, also while it runs."""
    from adacbm.runs.store import RunStore

    store = RunStore(out.expanduser())
    if sweep:
        _show_one(store, sweep)
    else:
        _show_all(store)


def _show_one(store: "RunStore", name: str) -> None:
    from adacbm.cli.show_results import show_best, show_failures, show_searches
    from adacbm.runs.plan_record import PlanRecord
    from adacbm.runs.results import Results
    from adacbm.runs.sweep_lock import SweepLock

    if name not in store.sweep_names() and "/" not in name and (holder := SweepLock(store, name).holder()):
        say(f"{name}: is encoding its images and phrases ({holder}).")
        return
    results = Results(PlanRecord.load(store, name), store)
    plan = results.plan
    say(
        f"{plan.name}: {', '.join(f'{count:,} {status}' for status, count in _counts(results).items())}",
        style="bold",
    )
    if holder := SweepLock(store, plan.name).holder():
        say(f"Running ({holder}), {_time_left(holder)}.")
    elif _state(results) == "stopped":
        say(f"Not running. To resume: {plan.command}" if plan.command else "Not running.")
    show_best(results, among_at_least=1)
    show_searches(results)
    show_failures(results.failures())


def _show_all(store: "RunStore") -> None:
    from adacbm.cli.grids import print_grid
    from adacbm.runs.plan_record import PlanRecord
    from adacbm.runs.results import Results
    from adacbm.runs.sweep_lock import SweepLock

    rows = []
    for name in store.sweep_names():
        try:
            results = Results(PlanRecord.load(store, name), store)
        except InputError as error:
            warn(str(error))
            continue
        holder = SweepLock(store, name).holder()
        state = f"running, {_time_left(holder)}" if holder else _state(results)
        rows.append([name, state, *(f"{count:,}" for count in _counts(results).values())])
    if rows:
        print_grid([["sweep", "state", *_STATUSES], *rows], labels=2)
    else:
        say(f"{shown(store.out)} has no sweeps. Launch one, or name another folder with --out.")


def _counts(results: "Results") -> dict[str, int]:
    """A search's failed candidates count as failures too."""
    return {status: results.count(status) for status in _STATUSES} | {"failed": len(results.failures())}


def _state(results: "Results") -> str:
    return "stopped" if results.count("pending") else "finished"


def _time_left(holder: "Holder") -> str:
    if holder.ends_about is None:
        return "too early to tell the time left"
    seconds = max(1, holder.ends_about - time.time())
    if seconds < 120:
        return f"about {seconds:.0f} s left"
    return f"about {seconds / 60:.0f} min left" if seconds < 7200 else f"about {seconds / 3600:.1f} h left"
