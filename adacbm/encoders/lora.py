"""LoRA on the queries, keys and values of an image encoder, however its library holds them."""

import torch
from torch import nn

from adacbm.encoders.protocol import Encoder, embed_sample
from adacbm.errors import InputError

_LAYERS = ("q_proj", "k_proj", "v_proj", "query", "key", "value", "qkv", "q", "kv")
_BARE_PARAMETERS = ("in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight")
"""In open_clip and `nn.MultiheadAttention`. peft's wrapper of the latter would round the frozen weights each step."""


def add_lora(encoder: Encoder, rank: int, alpha: float) -> None:
    """Leaves only LoRA's own weights trainable."""
    import peft

    side = encoder.image_side
    layers = [
        name
        for name, module in side.named_modules()
        if isinstance(module, nn.Linear) and name.rpartition(".")[2] in _LAYERS
    ]
    bare = [name for name, _ in side.named_parameters() if name.endswith(_BARE_PARAMETERS)]
    if layers or bare:
        config = peft.LoraConfig(r=rank, lora_alpha=alpha, target_modules=layers, target_parameters=bare)  # type: ignore[arg-type]
        peft.inject_adapter_in_model(config, side)
    if not ((layers or bare) and _uses_all_trainable_weights(encoder)):
        raise InputError(
            "model: lora can't reach this encoder's attention. Use finetune, or another encoder."
        )


@torch.enable_grad()
def _uses_all_trainable_weights(encoder: Encoder) -> bool:
    """Some attention reads its layers' weights without calling them, which passes LoRA by in silence."""
    weights = [one for one in encoder.image_side.parameters() if one.requires_grad]
    total = embed_sample(encoder).sum()
    return total.requires_grad and all(
        gradient is not None for gradient in torch.autograd.grad(total, weights, allow_unused=True)
    )
