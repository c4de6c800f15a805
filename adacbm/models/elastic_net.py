"""A sparse softmax head: the minimum of  mean CE + λ · (a ‖W‖₁ + (1 − a) / 2 ‖W‖²), with a free bias."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax

Array = NDArray[np.float64]
MAX_STARTS = 5
GRADIENT_WHEN_SOLVED = 1e-4
_OPTIONS = {"maxiter": 20_000, "maxfun": 40_000, "gtol": 1e-6, "ftol": 1e-10}


def elastic_net(inputs: Array, targets: Array, penalty: float, l1_share: float) -> tuple[Array, Array]:
    """The weights and the bias. `targets` is images × classes: each image's share of the loss, at its label.

    W is solved as the difference of two matrices that are bounded at zero, in which ‖W‖₁ is smooth.
    """
    classes, shares = targets.shape[1], targets.sum(axis=1, keepdims=True)
    l1, l2 = penalty * l1_share, penalty * (1 - l1_share)

    def unpacked(point: Array) -> tuple[Array, Array]:
        positive, negative = point[classes:].reshape(2, -1, classes)
        return positive - negative, point[:classes]

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        weights, bias = unpacked(point)
        log_probabilities = log_softmax(inputs @ weights + bias, axis=1)
        errors = shares * np.exp(log_probabilities) - targets
        slope = (errors.T @ inputs).T + l2 * weights
        loss = -(targets * log_probabilities).sum() + l1 * point[classes:].sum() + l2 / 2 * (weights**2).sum()
        return loss, np.concatenate([errors.sum(axis=0), (l1 + slope).ravel(), (l1 - slope).ravel()])

    lowest = np.concatenate([np.full(classes, -np.inf), np.zeros(2 * inputs.shape[1] * classes)])
    point = np.zeros_like(lowest)
    for _ in range(MAX_STARTS):  # L-BFGS-B ends at one step that gains nothing, even far from the minimum.
        found = minimize(
            loss_and_gradient, point, jac=True, method="L-BFGS-B", bounds=Bounds(lowest), options=_OPTIONS
        )
        point = found.x
        if np.abs(np.minimum(found.jac, point - lowest)).max() < GRADIENT_WHEN_SOLVED:
            break
    return unpacked(point)
