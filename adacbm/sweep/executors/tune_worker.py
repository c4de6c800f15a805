"""What runs in a Ray worker."""

import functools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune

from adacbm.errors import InputError
from adacbm.plugin_files import run_plugin
from adacbm.registry import PluginFile
from adacbm.training.events import Event, Failed, Hardware, Inputs, Progress, Run

SECONDS_BETWEEN_REPORTS = 0.3
DATASETS_KEPT = 3


@dataclass(frozen=True)
class Order:
    """A trial on its way to a worker. Its tensors are references into Ray's object store."""

    runs: list[Run]
    features: Any
    concepts: dict[str, Any]
    images: Any
    plugins: list[PluginFile]
    hardware: Hardware
    gpu: float

    def events(self) -> Iterator[Event]:
        from adacbm.training.trial import train

        try:
            for plugin in self.plugins:
                run_plugin(plugin)
        except InputError as error:
            yield from (Failed(run.id, str(error)) for run in self.runs)
            return
        concepts = {run_id: ray.get(own) for run_id, own in self.concepts.items()}
        inputs = Inputs(_dataset(self.features), concepts, self.images and _dataset(self.images))
        yield from train(self.runs, inputs, self.hardware)


@functools.lru_cache(maxsize=DATASETS_KEPT)
def _dataset(reference: Any) -> Any:
    """The same object for each trial, so that training converts it once."""
    return ray.get(reference)


class TrainRuns(tune.Trainable):  # type: ignore[misc]
    """A class, as Tune then needs no thread to run it and no exception to stop it."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Order]) -> Any:
        order = config.get("order")
        return order and tune.PlacementGroupFactory([{"CPU": order.hardware.threads, "GPU": order.gpu}])

    def setup(self, config: dict[str, Order]) -> None:
        self._events = config["order"].events()

    def reset_config(self, new_config: dict[str, Order]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        events, deadline = [], time.monotonic() + SECONDS_BETWEEN_REPORTS
        for event in self._events:
            events.append(event)
            if not isinstance(event, Progress) or time.monotonic() > deadline:
                break
        return {"events": events, "done": not events}
