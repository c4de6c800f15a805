"""A source in Tune's terms: a searcher hands out its trials, and a callback relays their events."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune

from adacbm.errors import describe
from adacbm.sweep.source import Source
from adacbm.training.events import Event, Failed, Inputs, Progress, Run

SECONDS_BETWEEN_REPORTS = 0.5


@dataclass(frozen=True)
class Order:
    """A trial on its way to a worker. Its tensors are references into Ray's object store."""

    runs: list[Run]
    features: Any
    concepts: dict[str, Any]
    use_gpu: bool
    threads: int

    def events(self) -> Iterator[Event]:
        from adacbm.training.trial import train

        inputs = Inputs(
            ray.get(self.features), {run: ray.get(concepts) for run, concepts in self.concepts.items()}
        )
        yield from train(self.runs, inputs, self.use_gpu, self.threads)


class TrainRuns(tune.Trainable):  # type: ignore[misc]
    """A class, as Tune then needs no thread to run it and no exception to stop it."""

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
        # Tune keeps each trial's last result for good. The last is the empty one, so it holds no weights.
        return {"events": events, "done": not events}


class _Relay(tune.Callback):  # type: ignore[misc]
    def __init__(self, source: Source, threads: int, use_gpu: bool) -> None:
        self._source = source
        self._threads, self._use_gpu = threads, use_gpu
        self._shipped: dict[object, Any] = {}
        self._unfinished: dict[str, set[str]] = {}
        self.error: Exception | None = None

    def next_order(self, trial_id: str) -> Order | None:
        with self._keeping_errors():
            if (trial := self._source.next_trial()) is None:
                return None
        self._unfinished[trial_id] = {run.id for run in trial.runs}
        concepts = {run: self._ship(concepts) for run, concepts in trial.inputs.concepts.items()}
        return Order(trial.runs, self._ship(trial.inputs.features), concepts, self._use_gpu, self._threads)

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        for event in result["events"]:
            self._tell(trial.trial_id, event)

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        error = trial.get_error()
        is_ours = isinstance(error, ray.exceptions.RayTaskError)
        reason = describe(error.cause) if is_ours else "its worker process died, perhaps for lack of memory."
        for run_id in sorted(self._unfinished[trial.trial_id]):
            self._tell(trial.trial_id, Failed(run_id, reason))

    def _tell(self, trial_id: str, event: Event) -> None:
        if not isinstance(event, Progress):
            self._unfinished[trial_id].discard(event.run_id)
        with self._keeping_errors():
            self._source.tell(event)

    def _ship(self, tensors: object) -> Any:
        if tensors not in self._shipped:
            self._shipped[tensors] = ray.put(tensors)
        return self._shipped[tensors]

    @contextlib.contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """Tune turns the driver's errors, such as a full disk, into text."""
        try:
            yield
        except Exception as error:
            self.error = error
            raise


class _Searcher(tune.search.Searcher):  # type: ignore[misc]
    def __init__(self, relay: _Relay) -> None:
        super().__init__()
        self._relay = relay

    def suggest(self, trial_id: str) -> Any:
        order = self._relay.next_order(trial_id)
        return self.FINISHED if order is None else {"order": order}

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        """The relay has told the source already."""

    def get_state(self) -> dict[str, Any]:
        """Tune's snapshots are never restored."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


def run_tuner(source: Source, cpus: int, gpu_share: float, scratch: Path) -> None:
    relay = _Relay(source, cpus, use_gpu=gpu_share > 0)
    try:
        # Not `Tuner`, which pickles its searcher and callbacks, and with them every tensor of the sweep.
        tune.run(
            TrainRuns,
            search_alg=_Searcher(relay),
            num_samples=-1,
            resources_per_trial={"cpu": cpus, "gpu": gpu_share},
            reuse_actors=True,
            callbacks=[relay],
            storage_path=str(scratch / "tune"),
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
        )
    except Exception as error:
        raise relay.error or error from None
