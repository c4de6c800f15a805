"""The metrics that a run reports. Planning reads this, so it imports nothing heavy."""

from dataclasses import dataclass

from adacbm.data.dataset import SPLITS


@dataclass(frozen=True)
class Metric:
    title: str
    is_fraction: bool = True
    """Stored as a fraction, shown in per cent."""
    higher_is_better: bool = True


METRICS = {
    "accuracy": Metric("accuracy"),
    "balanced_accuracy": Metric("balanced accuracy"),
    "macro_f1": Metric("macro F1"),
    "auroc": Metric("AUROC"),
    "loss": Metric("loss", is_fraction=False, higher_is_better=False),
}
METRIC_KEYS = tuple(f"{split}/{name}" for split in SPLITS for name in METRICS)


def metric_of(key: str) -> Metric:
    """For a key such as `val/accuracy`."""
    return METRICS[key.partition("/")[2]]


def split_of(key: str) -> str:
    return key.partition("/")[0]
