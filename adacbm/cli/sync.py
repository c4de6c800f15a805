"""`adacbm sync`."""

from typing import Annotated

import typer

from adacbm.cli import options
from adacbm.errors import InputError, counted
from adacbm.terminal import say


def sync(
    sweeps: Annotated[list[str], typer.Argument(metavar="SWEEP...", help="The name of a stored sweep.")],
    out: options.Out = options.DEFAULT_OUT,
    entity: Annotated[str | None, typer.Option(metavar="NAME", help="Instead of its wandb.entity.")] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Instead of its wandb.project.")] = None,
) -> None:
    """Send W&B what it lacks of a stored sweep. Safe to repeat."""
    from adacbm.cli.show_wandb import shortfall, show_places
    from adacbm.runs.plan_record import PlanRecord
    from adacbm.runs.store import RunStore
    from adacbm.tracking.sync import sync_sweep

    store = RunStore(out.expanduser())
    for name in [PlanRecord.load(store, name).name for name in sweeps]:
        report = sync_sweep(name, store, entity, project)
        if report.problem:
            raise InputError(f"{name}: {shortfall(report)} Mend that, and run the same command again.")
        say(f"{name}: W&B has its {counted(len(report.receipts), 'stored run')} and its summary.")
        show_places(report, store)
