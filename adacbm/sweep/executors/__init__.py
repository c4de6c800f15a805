"""Executors run a source's trials and relay their events. Each is imported only when there is work for it."""

import sys
from dataclasses import dataclass

from adacbm.errors import InputError, suggest
from adacbm.sweep.source import Source
from adacbm.sweep.spec import Resources, Sweep

KINDS = ("ray", "local")


@dataclass(frozen=True)
class Executor:
    kind: str = "ray"
    address: str | None = None
    """Of a Ray cluster to join. Without one, Ray is started here."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"executor: '{self.kind}' is not one of its values. {suggest(self.kind, KINDS)}")

    def check(self, resources: Resources) -> None:
        """Refuses what this machine lacks before hours of encoding. A cluster is asked once it is joined."""
        if self.address or "ray" in sys.modules or resources == Resources():
            return
        import torch

        from adacbm.sweep.executors.shares import Machine, share_out, usable_cpus

        share_out(resources, [Machine(usable_cpus(), torch.cuda.device_count())], trials=1)

    def run(self, source: Source, sweep: Sweep) -> None:
        if (first := source.next_trial()) is None:
            return
        if self.kind == "local":
            from adacbm.sweep.executors.local import run_locally

            run_locally(first, source, sweep.resources)
        else:
            from adacbm.sweep.executors.ray_tune import run_on_ray

            run_on_ray(first, source, sweep, self.address)
