"""Trials on Ray Tune, several at a time, in reused actors."""

import math

from adacbm.errors import InputError, counted
from adacbm.sweep.executors.ray_session import environment, ray_session
from adacbm.sweep.executors.shares import gpu_share
from adacbm.sweep.source import Source
from adacbm.sweep.spec import Resources
from adacbm.terminal import say


def run_on_ray(source: Source, resources: Resources) -> None:
    with ray_session() as scratch:
        import ray

        from adacbm.sweep.executors.tune_adapter import run_tuner

        available = ray.cluster_resources()
        cpus, gpus = int(available.get("CPU", 0)), int(available.get("GPU", 0))
        if resources.cpu > cpus:
            raise InputError(
                f"resources.cpu: is {resources.cpu}, but Ray sees {counted(cpus, 'CPU')}. Lower it."
            )
        at_once = min(source.trials, cpus // resources.cpu)
        if share := gpu_share(resources, gpus, at_once):
            at_once = min(at_once, gpus * math.floor(1 / share))

        hardware = counted(gpus, "GPU") if share else counted(cpus, "CPU")
        say(f"Ray Tune runs {counted(source.trials, 'trial')} on {hardware}, {at_once} at a time.")
        # By default Tune starts one actor, waits until it is up, and only then starts the next.
        with environment({"TUNE_MAX_PENDING_TRIALS_PG": str(at_once)}):
            run_tuner(source, resources.cpu, share, scratch)
