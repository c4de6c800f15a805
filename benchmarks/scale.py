"""How much is measured."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Scale:
    features: Path | None = None
    rounds: int = 2
    seeds: int = 2
    epochs: int = 30
    timed_epochs: int = 5
    """For each of the trainer's figures, after one that warms up."""
    shrink: int = 1
    """Divides every count of images and runs, and the epochs of the GPU's sweeps."""
    width: int = 768


QUICK = Scale(rounds=1, seeds=1, epochs=2, timed_epochs=2, shrink=50, width=32)
