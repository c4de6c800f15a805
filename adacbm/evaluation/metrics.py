"""A split's final metrics, from logits. Each averages over the classes that the split has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adacbm.evaluation.calibration import expected_calibration_error
from adacbm.evaluation.weighted import weighted

_WEIGHTED = ("accuracy", "balanced_accuracy", "macro_f1", "auroc", "loss")


def score(logits: NDArray[np.floating[Any]], labels: NDArray[np.int64]) -> dict[str, float | None]:
    """A metric that is undefined is `None`."""
    exact, each_once = logits.astype(np.float64), np.ones((1, len(labels)))
    values = {name: weighted(name, exact, labels, each_once).item() for name in _WEIGHTED}
    values["ece"] = expected_calibration_error(logits, labels)
    return {name: None if np.isnan(value) else value for name, value in values.items()}
