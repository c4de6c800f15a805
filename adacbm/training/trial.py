"""A trial: runs on the same images, trained one after another. One that fails does not stop the rest."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import nn

from adacbm.errors import describe
from adacbm.evaluation.concept_statistics import concept_statistics
from adacbm.evaluation.metrics import score
from adacbm.registry import MODELS
from adacbm.sections import RunSettings, TrainSettings
from adacbm.training.events import Epoch, Event, Failed, Finished, Inputs, Progress, Run
from adacbm.training.loop import OnDevice, fit, predict


def train(runs: Sequence[Run], inputs: Inputs, use_gpu: bool = False, threads: int = 1) -> Iterator[Event]:
    """Every run's events end with `Finished` or `Failed`."""
    torch.set_num_threads(threads)
    device = torch.device("cuda" if use_gpu and torch.cuda.is_available() else "cpu")
    splits: dict[str, OnDevice] = {}
    for run in runs:
        try:
            splits = splits or {
                split: OnDevice(
                    torch.tensor(part.features, device=device).float(),
                    torch.tensor(part.labels, device=device),
                )
                for split, part in inputs.features.splits.items()
            }
            yield from _train_one(run, inputs, splits, device)
        except torch.OutOfMemoryError as error:
            yield Failed(
                run.id,
                f"the GPU ran out of memory ({describe(error)}). Lower train.batch_size.",
                "out of memory",
            )
        except Exception as error:
            yield Failed(run.id, describe(error))


def _train_one(
    run: Run, inputs: Inputs, splits: Mapping[str, OnDevice], device: torch.device
) -> Iterator[Event]:
    started = time.perf_counter()
    build = MODELS[run.config[RunSettings].model].load()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(run.seed)
        model = build(run.config, inputs.concepts[run.id], len(inputs.features.classes)).to(device)

    history = []
    for epoch in fit(model, splits["train"], splits.get("val"), run.config[TrainSettings], run.seed):
        if not all(map(math.isfinite, epoch.values())):
            yield Failed(
                run.id, f"the loss is not finite in epoch {epoch['epoch']}. Lower train.lr.", "diverged"
            )
            return
        history.append(epoch)
        yield Progress(run.id, epoch, _judged(run, epoch, model, splits))

    logits = {split: predict(model, part.features).cpu().numpy() for split, part in splits.items()}
    if not all(np.isfinite(values).all() for values in logits.values()):
        yield Failed(run.id, "the logits are not finite after the last epoch. Lower train.lr.", "diverged")
        return
    yield Finished(
        run.id,
        history,
        metrics={
            f"{split}/{name}": value
            for split, part in inputs.features.splits.items()
            for name, value in score(logits[split], part.labels).items()
        },
        logits={split: values for split, values in logits.items() if split != "train"},
        weights={name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()},
        by_concept=concept_statistics(model, *splits["train"]),
        seconds=time.perf_counter() - started,
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        threads=torch.get_num_threads(),
        torch_version=str(torch.__version__),
    )


def _judged(run: Run, epoch: Epoch, model: nn.Module, splits: Mapping[str, OnDevice]) -> float | None:
    if run.judged_by is None or run.judged_by in epoch:
        return epoch.get(run.judged_by or "")
    val = splits["val"]
    return score(predict(model, val.features).cpu().numpy(), val.labels.cpu().numpy())[
        run.judged_by.removeprefix("val/")
    ]
