"""Sending a stored sweep to W&B later."""

from dataclasses import replace

from adacbm.runs.plan_record import PlanRecord
from adacbm.runs.store import RunStore
from adacbm.runs.sweep_lock import SweepLock
from adacbm.tracking.mirror import Mirror, MirrorReport


def sync_sweep(name: str, store: RunStore, entity: str | None, project: str | None) -> MirrorReport:
    """Online, whatever `wandb.mode` the sweep was launched with."""
    with SweepLock(store, name):  # The runs that a launch is training would look superseded.
        plan = PlanRecord.load(store, name)
        own = plan.wandb
        settings = replace(own, mode="online", entity=entity or own.entity, project=project or own.project)
        plan = replace(plan, wandb=settings)
        with Mirror(plan, store, is_sync=True) as mirror:
            return mirror.finish(plan)
