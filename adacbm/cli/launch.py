"""`adacbm sweep` and `adacbm train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adacbm.cli import options
from adacbm.cli.invocation import typed_command
from adacbm.errors import InputError
from adacbm.terminal import complain, say

if TYPE_CHECKING:
    from adacbm.sweep.spec import Sweep

SOME_RUNS_FAILED = 1


def sweep(
    files_and_settings: Annotated[
        list[str], typer.Argument(metavar="FILE... [KEY=VALUE]...", help="KEY=A,B makes an axis.")
    ],
    out: options.Out = options.DEFAULT_OUT,
    data_root: options.DataRoot = options.DEFAULT_DATA_ROOT,
    executor: options.Executor = "ray",
    name: options.Name = None,
    dry_run: options.DryRun = False,
    force: options.Force = False,
) -> None:
    """Train what each sweep file lacks, and print its tables."""
    _launch_all(read_sweeps(files_and_settings, name), out, data_root, executor, dry_run, force)


def train(
    settings: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
    names_from: options.NamesFrom = None,
    out: options.Out = options.DEFAULT_OUT,
    data_root: options.DataRoot = options.DEFAULT_DATA_ROOT,
    executor: options.Executor = "ray",
    name: options.Name = None,
    dry_run: options.DryRun = False,
    force: options.Force = False,
) -> None:
    """Train one cell, on one seed unless seeds=N says otherwise."""
    from adacbm.sweep.reader import read_cell

    _launch_all([read_cell(settings or [], name, names_from)], out, data_root, executor, dry_run, force)


def read_sweeps(files_and_settings: Sequence[str], name: str | None = None) -> list["Sweep"]:
    from adacbm.sweep.reader import read_sweep

    def is_file(word: str) -> bool:
        return "=" not in word or word.endswith((".yaml", ".yml"))

    settings = [word for word in files_and_settings if not is_file(word)]
    sweeps = [read_sweep(Path(word), settings, name) for word in files_and_settings if is_file(word)]
    if not sweeps:
        raise InputError(
            "command line: names no sweep file. Name one, such as sweeps/ablation_position.yaml."
        )
    names = [sweep.name for sweep in sweeps]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"name: two of the sweeps are called '{repeated[0]}'. Give each file its own `name`."
        )
    return sweeps


def _launch_all(
    sweeps: list["Sweep"], out: Path, data_root: Path, executor: str, dry_run: bool, force: bool
) -> None:
    from adacbm.cli import show_outcome, show_plan
    from adacbm.runs.store import RunStore
    from adacbm.sweep.driver import launch
    from adacbm.sweep.plan import make_plan

    store = RunStore(out.expanduser())
    plans = [make_plan(sweep, data_root.expanduser()) for sweep in sweeps]  # Every mistake, before any work.
    trained_now: set[str] = set()
    any_failed = False

    def is_done(run_id: str) -> bool:
        return run_id in trained_now if force else store.is_done(run_id)

    for number, plan in enumerate(plans):
        if number:
            say()
        show_plan.show(plan, is_done, in_full=dry_run)
        if dry_run:
            continue
        announced = set(plan.left_out)
        try:
            outcome = launch(plan, store, executor, is_done, typed_command())
        except KeyboardInterrupt:
            complain("Interrupted. Finished runs and embeddings are kept, and the same command resumes.")
            raise
        show_plan.show_left_out({name: why for name, why in plan.left_out.items() if name not in announced})
        show_outcome.show(outcome, store)
        trained_now |= outcome.results.runs.keys() - outcome.failures.keys()
        any_failed |= bool(outcome.failures)
    raise typer.Exit(SOME_RUNS_FAILED if any_failed else 0)
