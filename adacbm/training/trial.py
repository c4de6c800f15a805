"""A trial: runs on the same images, one after another or as a stack. One that fails does not stop the rest."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import torch
from threadpoolctl import threadpool_limits

from adacbm.data.feature_set import FeatureSet, Labelled
from adacbm.errors import describe
from adacbm.models.base import OnDevice
from adacbm.training.events import Event, Failed, Hardware, Inputs, Progress, Run, can_fold
from adacbm.training.stack import Stack


def train(runs: Sequence[Run], inputs: Inputs, hardware: Hardware = Hardware()) -> Iterator[Event]:  # noqa: B008
    """Every run's events end with `Finished` or `Failed`."""
    threadpool_limits(hardware.threads)
    torch.set_num_threads(hardware.threads)
    hardware = dataclasses.replace(hardware, use_gpu=hardware.use_gpu and torch.cuda.is_available())
    device = torch.device("cuda" if hardware.use_gpu else "cpu")
    for together in _stacks(runs, inputs, hardware):
        unended = {run.id for run in together}
        try:
            for event in _stack(together, inputs, device).events(graphs=hardware.graphs and hardware.use_gpu):
                if not isinstance(event, Progress):
                    unended.remove(event.run_id)
                yield event
        except Exception as error:
            yield from (_failure(run, error) for run in together if run.id in unended)


def _stacks(runs: Sequence[Run], inputs: Inputs, hardware: Hardware) -> Iterator[list[Run]]:
    def likeness(run: Run) -> object:
        concepts = inputs.concepts.get(run.id)
        return (run.config, concepts and len(concepts.labels)) if hardware.stacks(run.config) else run.id

    return (list(alike) for _, alike in itertools.groupby(runs, likeness))


def _stack(runs: list[Run], inputs: Inputs, device: torch.device) -> Stack:
    tensors = _splits_on(device, inputs.features)
    if not runs[0].config.model.reads_images:
        return Stack(runs, inputs, tensors)
    from adacbm.training.tuning import Tuning

    return Tuning(runs, inputs, tensors)


@functools.lru_cache(maxsize=3)  # A worker's next trial often has the same images.
def _splits_on(device: torch.device, features: FeatureSet) -> dict[str, OnDevice]:
    return {split: _on(device, part) for split, part in features.splits.items()}


def _on(device: torch.device, part: Labelled) -> OnDevice:
    cases = None if part.cases is None else torch.tensor(part.cases)
    return OnDevice(
        torch.tensor(part.features, device=device).float(), torch.tensor(part.labels, device=device), cases
    )


def _failure(run: Run, error: Exception) -> Failed:
    if isinstance(error, torch.OutOfMemoryError):
        fix = f"Lower train.batch_size{', or set resources.stack=false' if can_fold(run.config) else ''}."
        return Failed(run.id, f"the GPU ran out of memory ({describe(error)}). {fix}", "out of memory")
    return Failed(run.id, describe(error))
