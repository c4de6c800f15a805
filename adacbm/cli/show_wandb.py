"""What W&B has of a sweep."""

from adacbm.errors import counted
from adacbm.files import shown
from adacbm.runs.store import RunStore
from adacbm.terminal import say, warn
from adacbm.tracking.mirror import MirrorReport
from adacbm.tracking.receipts import wandb_folder


def show_mirror(report: MirrorReport, store: RunStore) -> None:
    if urls := [receipt.project_url for receipt in report.receipts if receipt.project_url]:
        say(f"W&B      {urls[0]}")
    if offline := sum(receipt.mode == "offline" for receipt in report.receipts):
        say(f"W&B      {shown(wandb_folder(store))}/  ({counted(offline, 'offline run')})")
    if report.problem:
        warn(f"W&B lacks runs: {report.problem.rstrip('.')}. All are stored, and the same command sends them.")
