"""A plugin may build a model that trains well, but that its checkpoint would not bring back."""

import torch
from torch import Tensor, nn

from adacbm.config import RunConfig
from adacbm.errors import InputError
from adacbm.evaluation.prediction import predict
from adacbm.models.base import Shape, blank_model

IMAGES_TRIED = 16


def require_restorable(model: nn.Module, config: RunConfig, shape: Shape, features: Tensor) -> None:
    logits = predict(model, images := features[:IMAGES_TRIED])
    if logits.shape[1:] != (shape.classes,):
        raise InputError(
            f"the model gives {logits.shape[1]} logits an image. Give one for each of shape.classes."
        )
    restored = blank_model(config, shape.width, shape.classes, len(shape.concepts)).to(images.device)
    restored.load_state_dict(model.state_dict())
    if not torch.allclose(predict(restored, images), logits, rtol=1e-3, atol=1e-3):
        raise InputError(
            "the model would predict otherwise from its checkpoint. Hold each of its tensors as an nn.Parameter "
            "or an nn.Buffer, and draw no random numbers in evaluation mode."
        )
