"""The rows of `history.csv`: which epochs get one, and what it holds."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from adacbm.evaluation.prediction import predict
from adacbm.models.base import OnDevice
from adacbm.training.events import Epoch

MAX_ROWS = 1000


def is_recorded(epoch: int, epochs: int) -> bool:
    """A long run has a row for each of its first 500 epochs, where most happens, and then at even steps."""
    dense = MAX_ROWS // 2
    return epoch <= dense or (epochs - epoch) % math.ceil((epochs - dense) / dense) == 0


def epoch_rows(
    models: Sequence[nn.Module], logits: Tensor, labels: Tensor, val: OnDevice | None
) -> list[Epoch]:
    """`logits` and `labels` are those of the epoch's steps, by model. This alone waits for the device."""
    figures = _figures("train", logits, labels)
    if val is not None:
        val_logits = torch.stack([predict(model, val.features) for model in models])
        figures |= _figures("val", val_logits, val.labels.expand(len(models), -1))
    rows = torch.stack(list(figures.values()), dim=1).tolist()
    return [dict(zip(figures, row, strict=True)) for row in rows]


def _figures(split: str, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    return {
        f"{split}/loss": cross_entropy(logits.mT.float(), labels, reduction="none").double().mean(dim=1),
        f"{split}/accuracy": (logits.argmax(dim=2) == labels).double().mean(dim=1),
    }
