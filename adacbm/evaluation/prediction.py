"""A model's logits for a whole split."""

import torch
from torch import Tensor, nn

BATCH = 8192


@torch.no_grad()
def predict(model: nn.Module, features: Tensor) -> Tensor:
    """In evaluation mode, which it leaves as it found it."""
    was_training = model.training
    model.eval()
    try:
        return torch.cat([model(batch) for batch in features.split(BATCH)])
    finally:
        model.train(was_training)
