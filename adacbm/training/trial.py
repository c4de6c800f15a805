"""A trial: runs on the same images, one after another or as a stack. One that fails does not stop the rest."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from threadpoolctl import threadpool_limits

from adacbm.data.feature_set import Labelled
from adacbm.errors import describe
from adacbm.models.base import OnDevice
from adacbm.training.events import Event, Failed, Hardware, Inputs, Progress, Run
from adacbm.training.folded import can_fold
from adacbm.training.stack import Stack


def train(runs: Sequence[Run], inputs: Inputs, hardware: Hardware = Hardware()) -> Iterator[Event]:  # noqa: B008
    """Every run's events end with `Finished` or `Failed`."""
    threadpool_limits(hardware.threads)
    torch.set_num_threads(hardware.threads)
    device = torch.device("cuda" if hardware.use_gpu and torch.cuda.is_available() else "cpu")
    on_gpu = device.type == "cuda"
    tensors: dict[str, OnDevice] = {}
    for together in _stacks(runs, inputs, on_gpu if hardware.stack == "auto" else bool(hardware.stack)):
        unended = {run.id for run in together}
        try:
            tensors = tensors or {split: _on(device, part) for split, part in inputs.features.splits.items()}
            for event in Stack(together, inputs, tensors).events(graphs=hardware.graphs and on_gpu):
                if not isinstance(event, Progress):
                    unended.remove(event.run_id)
                yield event
        except Exception as error:
            yield from (_failure(run, error) for run in together if run.id in unended)


def _stacks(runs: Sequence[Run], inputs: Inputs, may_stack: bool) -> Iterator[list[Run]]:
    def likeness(run: Run) -> object:
        concepts = inputs.concepts.get(run.id)
        return (
            (run.config, concepts and len(concepts.labels)) if may_stack and can_fold(run.config) else run.id
        )

    return (list(alike) for _, alike in itertools.groupby(runs, likeness))


def _on(device: torch.device, part: Labelled) -> OnDevice:
    cases = None if part.cases is None else torch.tensor(part.cases)
    return OnDevice(
        torch.tensor(part.features, device=device).float(), torch.tensor(part.labels, device=device), cases
    )


def _failure(run: Run, error: Exception) -> Failed:
    if isinstance(error, torch.OutOfMemoryError):
        fix = "Lower train.batch_size, or set resources.stack=false."
        return Failed(run.id, f"the GPU ran out of memory ({describe(error)}). {fix}", "out of memory")
    return Failed(run.id, describe(error))
