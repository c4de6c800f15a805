"""Trials one after another, in this process."""

import torch

from adacbm.errors import counted
from adacbm.sweep.executors.shares import gpu_share
from adacbm.sweep.source import Source
from adacbm.sweep.spec import Resources
from adacbm.terminal import say
from adacbm.training.trial import train


def run_locally(source: Source, resources: Resources) -> None:
    use_gpu = gpu_share(resources, torch.cuda.device_count(), at_once=1) > 0
    say(f"Training in this process, on {'a GPU' if use_gpu else counted(resources.cpu, 'CPU')}.")
    while trial := source.next_trial():
        for event in train(trial.runs, trial.inputs, use_gpu, resources.cpu):
            source.tell(event)
