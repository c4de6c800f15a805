"""What the nodes of a Ray cluster offer, and whether they would train as this machine would."""

import time
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from adacbm.errors import InputError, describe
from adacbm.sweep.executors.shares import Machine

ANSWER_SECONDS = 120
SETTLING_SECONDS = 30


def machines() -> list[Machine]:
    offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Machine(int(offer.get("CPU", 0)), int(offer.get("GPU", 0))) for offer in offers]


def require_same_code() -> None:
    """Otherwise one run id would stand for two results."""
    ours = _probe()()
    for node in [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]:
        name = f"--address: the node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        try:
            theirs = _installed_on(node)
        except ray.exceptions.RayError as error:
            raise InputError(f"{name} can't run a task ({describe(error)}). Restart Ray there.") from error
        if theirs not in (ours, None):
            raise InputError(
                f"{name} has {theirs}, but this machine has {ours}. Install the same there and restart Ray."
            )


def _installed_on(node: dict[str, Any]) -> str | None:
    """None if the node is lost. Ray's list and its scheduler learn of a lost or a new one at different times."""
    probe = ray.remote(_probe()).options(num_cpus=0, scheduling_strategy=_on(node))
    deadline = time.monotonic() + SETTLING_SECONDS
    while any(listed["Alive"] for listed in ray.nodes() if listed["NodeID"] == node["NodeID"]):
        try:
            return str(ray.get(probe.remote(), timeout=ANSWER_SECONDS))
        except ray.exceptions.RayError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
    return None


def _on(node: dict[str, Any]) -> Any:
    return NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)


def _probe() -> Callable[[], str]:
    """A nested function travels whole, so it runs on a node that lacks this package too."""

    def installed() -> str:
        import hashlib
        from pathlib import Path

        try:
            import adacbm
        except ImportError:
            return "no adacbm"
        sources = sorted(Path(adacbm.__file__).parent.rglob("*.py"), key=Path.as_posix)
        code = hashlib.sha256("".join(source.read_text("utf-8") for source in sources).encode())
        return f"adacbm {adacbm.__version__} (code {code.hexdigest()[:8]})"

    return installed
