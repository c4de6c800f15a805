import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from adacbm.config import RunConfig
from adacbm.models.adacbm import AdaCBM
from adacbm.models.base import OnDevice, Shape
from adacbm.training.losses import drift
from adacbm.training.plain import Plain

LABELS = torch.tensor([0, 0, 0, 0, 2, 2, 2, 3])


def test_the_anchor_is_one_less_the_mean_correlation_within_the_classes():
    adapted, frozen = torch.randn(2, 8, 5, generator=torch.Generator().manual_seed(0)) + LABELS[:, None]
    ours, theirs = (
        x - torch.stack([x[label == LABELS].mean(dim=0) for label in LABELS]) for x in (adapted, frozen)
    )
    expected = 1 - np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(ours.T, theirs.T, strict=True)])
    assert drift(adapted, frozen, LABELS, 4).item() == pytest.approx(expected, abs=1e-6)


def test_an_undefined_correlation_is_left_out_and_spoils_no_gradient():
    frozen = torch.randn(8, 2, generator=torch.Generator().manual_seed(0))
    adapted = torch.stack([-frozen[:, 0], torch.zeros(8)], dim=1).requires_grad_()
    loss = drift(adapted, frozen, LABELS, 4)
    loss.backward()
    assert (loss.item(), adapted.grad.isfinite().all()) == (pytest.approx(2), True)
    assert drift(adapted[:1], frozen[:1], LABELS[:1], 4) == 0


def test_the_loss_adds_each_term_at_its_weight():
    torch.manual_seed(0)
    config = RunConfig.resolve({"train.anchor": 3.0})
    model, x = AdaCBM(config, Shape(6, 4, torch.randn(4, 6), torch.eye(4))), torch.randn(8, 6)
    loss, _ = Plain(model, OnDevice(x, LABELS), config).loss(torch.arange(8)[None])
    expected = cross_entropy(model(x), LABELS) + 3 * drift(
        model.responses(x), x @ model.concepts.T, LABELS, 4
    )
    torch.testing.assert_close(loss, expected)
