"""The paper's training: cross-entropy, SGD with momentum, and a learning rate that falls along a line."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from adacbm.sections import TrainSettings
from adacbm.training.events import Epoch

MOMENTUM = 0.9
FINAL_LR_FACTOR = 0.01
_PREDICTION_BATCH = 8192


class OnDevice(NamedTuple):
    features: Tensor
    labels: Tensor


def fit(
    model: nn.Module, train: OnDevice, val: OnDevice | None, settings: TrainSettings, seed: int
) -> Iterator[Epoch]:
    """Trains in place and yields after each epoch, which is the only time that it waits for the device."""
    optimizer = torch.optim.SGD(model.parameters(), settings.lr, MOMENTUM, weight_decay=settings.weight_decay)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, FINAL_LR_FACTOR, total_iters=settings.epochs)
    shuffler = torch.Generator().manual_seed(seed)  # On the CPU, so that every device sees the same batches.
    device, images = train.features.device, len(train.labels)
    weights = _class_weights(train.labels, settings)

    for epoch in range(1, settings.epochs + 1):
        totals = torch.zeros(2, device=device)
        for batch in torch.randperm(images, generator=shuffler).to(device).split(settings.batch_size):
            logits, labels = model(train.features[batch]), train.labels[batch]
            loss = cross_entropy(logits, labels, weights)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            totals += torch.stack([loss.detach() * len(batch), (logits.argmax(dim=1) == labels).sum()])

        total_loss, correct = totals.tolist()
        row = {"epoch": epoch, "lr": float(schedule.get_last_lr()[0])}
        row |= {"train/loss": total_loss / images, "train/accuracy": correct / images}
        if val is not None:
            logits = predict(model, val.features)
            row["val/loss"] = cross_entropy(logits, val.labels).item()
            row["val/accuracy"] = (logits.argmax(dim=1) == val.labels).sum().item() / len(val.labels)
        schedule.step()
        yield row


def _class_weights(labels: Tensor, settings: TrainSettings) -> Tensor | None:
    """`balanced` gives each class the same total weight. Every class has training images."""
    counts = labels.bincount()
    return len(labels) / (len(counts) * counts) if settings.class_weights == "balanced" else None


@torch.no_grad()
def predict(model: nn.Module, features: Tensor) -> Tensor:
    return torch.cat([model(batch) for batch in features.split(_PREDICTION_BATCH)])
