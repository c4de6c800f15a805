"""A split's final metrics, from logits. Each averages over the classes that the split has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, logsumexp
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from adacbm.evaluation.calibration import expected_calibration_error


def score(logits: NDArray[np.floating[Any]], labels: NDArray[np.int64]) -> dict[str, float | None]:
    """A metric that is undefined is `None`."""
    log_probabilities = log_softmax(logits.astype(np.float64), axis=1)
    predictions = logits.argmax(axis=1)
    present = np.unique(labels)
    _, recall, f1, _ = precision_recall_fscore_support(
        labels, predictions, labels=present, average="macro", zero_division=0
    )
    one_against_rest = (roc_auc_score(labels == label, _log_odds(logits, label)) for label in present)
    return {
        "accuracy": float(np.mean(predictions == labels)),
        "balanced_accuracy": float(recall),
        "macro_f1": float(f1),
        "auroc": float(np.mean(list(one_against_rest))) if len(present) > 1 else None,
        "loss": float(-log_probabilities[np.arange(len(labels)), labels].mean()),
        "ece": expected_calibration_error(logits, labels),
    }


def _log_odds(logits: NDArray[np.floating[Any]], label: int) -> NDArray[np.float64]:
    """In the order of the class's probability, but without its ties where it rounds to 1."""
    others = np.delete(logits.astype(np.float64), label, axis=1)
    odds: NDArray[np.float64] = logits[:, label] - logsumexp(others, axis=1)
    return odds
