"""What W&B has of a sweep."""

import shlex

from adacbm.errors import counted
from adacbm.files import shown
from adacbm.runs.store import RunStore
from adacbm.terminal import say, warn
from adacbm.tracking.mirror import MirrorReport
from adacbm.tracking.names import wandb_folder


def show_mirror(report: MirrorReport, store: RunStore) -> None:
    show_places(report, store)
    if report.problem:
        warn(
            f"{shortfall(report)} All is stored, and `adacbm sync {shlex.quote(report.sweep)}` sends the rest."
        )


def show_places(report: MirrorReport, store: RunStore) -> None:
    online = [receipt for receipt in (report.summary, *report.receipts) if receipt and receipt.url]
    if online:
        say(f"W&B      {online[0].url}")
        if online[0].note:
            say(f"         {online[0].note}", style="dim")
    if report.offline_runs:
        say(f"W&B      {shown(wandb_folder(store))}/  ({counted(report.offline_runs, 'offline run')})")


def shortfall(report: MirrorReport) -> str:
    lacking = counted(report.lacking, "run") if report.lacking else "the sweep's summary"
    return f"W&B lacks {lacking}: {(report.problem or '').rstrip('.')}."
