"""What a trained model makes of each of its concepts."""

import torch
from torch import Tensor

from adacbm.models.adacbm import AdaCBM

_BATCH = 8192


@torch.no_grad()
def concept_statistics(model: AdaCBM, features: Tensor, labels: Tensor) -> dict[str, list[float]]:
    """Each concept's weight for its own class, and its mean contribution on that class's images."""
    weight = (model.mask * model.V).sum(dim=1)
    total = torch.zeros_like(weight)
    for batch, batch_labels in zip(features.split(_BATCH), labels.split(_BATCH), strict=True):
        total += ((model.responses(batch) + model.alpha) * model.mask.T[batch_labels]).sum(dim=0)
    images = model.mask @ labels.bincount(minlength=model.mask.shape[1]).float()
    return {"weight": weight.tolist(), "mean_contribution": (weight * total / images).tolist()}
