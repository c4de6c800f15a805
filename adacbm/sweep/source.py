"""Where an executor gets its work, and where it reports."""

from dataclasses import dataclass
from typing import Protocol

from adacbm.training.events import Event, Hardware, Inputs, Run


@dataclass(frozen=True)
class Trial:
    runs: list[Run]
    """Seeds of one cell."""
    inputs: Inputs
    cost: float = 1
    """Of each run."""


class Source(Protocol):
    @property
    def cost_left(self) -> float:
        """Of all that it has yet to hand out."""

    def most_trials(self, hardware: Hardware) -> int:
        """How many workers the rest could keep busy."""

    def next_trial(self) -> Trial | None:
        """`None` if there is none for now. With none running either, the work is done."""

    def tell(self, event: Event) -> bool:
        """Whether to stop that run's trial. No more of its events may then be told."""


def most_trials(runs: list[Run], hardware: Hardware) -> int:
    """Seeds can go to different workers, unless they are stacked."""
    return 1 if hardware.stacks(runs[0].config) else len(runs)
