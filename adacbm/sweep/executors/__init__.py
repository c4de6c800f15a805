"""Executors run a source's trials and relay their events. Each is imported only when it is used."""

import pkgutil

from adacbm.sweep.source import Source
from adacbm.sweep.spec import Resources

EXECUTORS = {
    "ray": "adacbm.sweep.executors.ray_tune:run_on_ray",
    "local": "adacbm.sweep.executors.local:run_locally",
}


def execute(executor: str, source: Source, resources: Resources) -> None:
    pkgutil.resolve_name(EXECUTORS[executor])(source, resources)
