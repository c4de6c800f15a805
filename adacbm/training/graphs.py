"""Replaying a training step as a CUDA graph, which spares the host the launch of each kernel."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

WARM_UP_STEPS = 3

TakeStep = Callable[[Tensor], Tensor]
"""From a batch of image numbers to its logits."""


def as_graphs(step: TakeStep, batches: Iterable[Tensor], optimizer: torch.optim.Optimizer) -> TakeStep:
    """Captures a graph for each shape among `batches`. Call it before training: it resets the optimiser.

    Warming up takes real steps, so the weights are put back, also when the capture fails.
    """
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    initial = [weight.detach().clone() for weight in weights]
    try:
        graphs = {shape: _capture(step, batch) for shape, batch in {b.shape: b for b in batches}.items()}
    finally:
        with torch.no_grad():
            for weight, value in zip(weights, initial, strict=True):
                weight.copy_(value)
                for state in optimizer.state[weight].values():
                    if state is not None:
                        state.zero_()
    return lambda batch: graphs[batch.shape](batch)


def _capture(step: TakeStep, example: Tensor) -> TakeStep:
    rows, side_stream, graph = example.clone(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        for _ in range(WARM_UP_STEPS):
            step(rows)
    torch.cuda.current_stream().wait_stream(side_stream)
    with torch.cuda.graph(graph):
        logits = step(rows)

    def replay(batch: Tensor) -> Tensor:
        rows.copy_(batch)
        graph.replay()
        return logits.clone()

    return replay
