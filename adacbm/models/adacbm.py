"""AdaCBM:  z_i = Σ_j (M ⊙ V)_ji · (F(x) · G(t_j) + α_j) + β_i"""

import torch
from torch import Tensor, nn

from adacbm.concepts.candidates import ConceptSet
from adacbm.config import RunConfig
from adacbm.sections import AdapterSettings

LEAKY_SLOPE = 0.01


def adapter(width: int, layers: int) -> nn.Sequential:
    """With no layers it is the identity."""
    return nn.Sequential(
        *(step for _ in range(layers) for step in (nn.Linear(width, width), nn.LeakyReLU(LEAKY_SLOPE)))
    )


class AdaCBM(nn.Module):
    concepts: Tensor
    """t: concepts × dimensions, frozen."""
    mask: Tensor
    """M: concepts × classes, 1 where the concept was selected for the class."""

    def __init__(self, concepts: Tensor, mask: Tensor, settings: AdapterSettings) -> None:
        super().__init__()
        width = concepts.shape[1]
        self.image_adapter = adapter(width, settings.layers if settings.position in ("image", "both") else 0)
        self.text_adapter = adapter(width, settings.layers if settings.position in ("text", "both") else 0)
        self.register_buffer("concepts", concepts)
        self.register_buffer("mask", mask)
        self.V = nn.Parameter(mask.clone())
        self.alpha = nn.Parameter(torch.zeros(mask.shape[0]))
        self.beta = nn.Parameter(torch.zeros(mask.shape[1]))

    def responses(self, x: Tensor) -> Tensor:
        responses: Tensor = self.image_adapter(x) @ self.text_adapter(self.concepts).T
        return responses

    def forward(self, x: Tensor) -> Tensor:
        return (self.responses(x) + self.alpha) @ (self.mask * self.V) + self.beta

    def contributions(self, x: Tensor) -> Tensor:
        """Images × concepts × classes. Summed over the concepts, and with β, they are the logits."""
        return (self.responses(x) + self.alpha)[:, :, None] * (self.mask * self.V)

    def cosines(self, x: Tensor) -> Tensor:
        """Images × concepts: between F(x) and G(t)."""
        unit = nn.functional.normalize
        return unit(self.image_adapter(x)) @ unit(self.text_adapter(self.concepts)).T


def build(config: RunConfig, concepts: ConceptSet, classes: int) -> AdaCBM:
    mask = nn.functional.one_hot(torch.tensor(concepts.labels), classes).float()
    return AdaCBM(torch.tensor(concepts.embeddings).float(), mask, config[AdapterSettings])
