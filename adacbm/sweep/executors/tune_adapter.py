"""A source in Tune's terms: a searcher hands out its trials, and a scheduler relays their events."""

import contextlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray import tune

from adacbm.errors import InputError
from adacbm.plugin_files import plugins_of
from adacbm.sweep.executors.dispatch import Dispatcher
from adacbm.sweep.executors.tune_worker import Order, TrainRuns
from adacbm.training.events import Hardware


def run_tuner(dispatcher: Dispatcher, hardware: Hardware, scratch: Path) -> None:
    errors: list[Exception] = []
    shipped: dict[object, Any] = {}

    @contextlib.contextmanager
    def keeping_errors() -> Iterator[None]:
        """Tune turns the driver's own errors, such as a full disk, into text."""
        try:
            yield
        except Exception as error:
            errors.append(error)
            raise

    def ship(tensors: object) -> Any:
        """Put once, so that it crosses to each node once."""
        if tensors not in shipped:
            shipped[tensors] = ray.put(tensors)
        return shipped[tensors]

    class Searcher(tune.search.Searcher):  # type: ignore[misc]
        @keeping_errors()
        def suggest(self, trial_id: str) -> Any:
            if (attempt := dispatcher.send_out(trial_id)) is None:
                return self.FINISHED if dispatcher.is_idle else None
            runs, inputs = attempt.trial.runs, attempt.trial.inputs
            concepts = {run.id: ship(own) for run in runs if (own := inputs.concepts.get(run.id))}
            images, plugins = inputs.images and ship(inputs.images), plugins_of(runs[0].config)
            order = Order(runs, ship(inputs.features), concepts, images, plugins, hardware, attempt.gpu)
            return {"order": order}

        def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
            if not error:
                dispatcher.ended(trial_id)

        def get_state(self) -> dict[str, Any]:
            """Tune's snapshots are never restored."""
            return {}

        def save(self, checkpoint_path: str) -> None:
            Path(checkpoint_path).touch()

    class Scheduler(tune.schedulers.FIFOScheduler):  # type: ignore[misc]
        @keeping_errors()
        def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> Any:
            should_stop = dispatcher.relay(trial.trial_id, result["events"])
            # Tune keeps each trial's last result for good, and must keep no weights.
            result["events"].clear()
            return self.STOP if should_stop else self.CONTINUE

    class Deaths(tune.Callback):  # type: ignore[misc]
        @keeping_errors()
        def on_trial_error(self, trial: Any, **_: Any) -> None:
            # Not `get_error()`, which reads a copy that Tune makes only with a snapshot.
            cause = Path(trial.error_file).read_text(errors="replace").strip().splitlines()[-1]
            dispatcher.died(trial.trial_id, f"its worker or its node died ({textwrap.shorten(cause, 200)})")

    try:
        # Not `Tuner`, which pickles its searcher and callbacks, and with them every tensor of the sweep.
        tune.run(
            TrainRuns,
            search_alg=Searcher(),
            scheduler=Scheduler(),
            callbacks=[Deaths()],
            num_samples=-1,
            reuse_actors=True,
            storage_path=str(scratch / "tune"),
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # In a notebook, the default one clears the cell's output.
        )
    except Exception as error:
        if isinstance(error.__cause__, ray.exceptions.OutOfMemoryError):  # Tune does not survive it.
            fix = "Raise it, so that fewer trials run at once, and launch again."
            raise InputError(f"resources.cpu: a node ran out of memory. {fix}") from error
        if not errors:
            raise
    if errors:
        raise errors[0]
