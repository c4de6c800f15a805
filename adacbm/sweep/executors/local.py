"""Trials one after another, in this process."""

import torch

from adacbm.errors import counted
from adacbm.sweep.executors.shares import Machine, hardware_for, usable_cpus
from adacbm.sweep.source import Source, Trial
from adacbm.sweep.spec import Resources
from adacbm.terminal import say
from adacbm.training.trial import train


def run_locally(first: Trial, source: Source, resources: Resources) -> None:
    hardware = hardware_for(resources, [Machine(usable_cpus(), torch.cuda.device_count())])
    say(f"Training in this process, on {'a GPU' if hardware.use_gpu else counted(resources.cpu, 'CPU')}.")
    trial: Trial | None = first
    while trial:
        for event in train(trial.runs, trial.inputs, hardware):
            if source.tell(event):
                break
        trial = source.next_trial()
