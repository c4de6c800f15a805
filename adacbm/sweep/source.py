"""Where an executor gets its work, and where it reports."""

from dataclasses import dataclass
from typing import Protocol

from adacbm.training.events import Event, Inputs, Run


@dataclass(frozen=True)
class Trial:
    runs: list[Run]
    inputs: Inputs


class Source(Protocol):
    @property
    def trials(self) -> int:
        """How many more there may be, so that resources can be shared out."""

    def next_trial(self) -> Trial | None:
        """`None` if there is none for now. With none running either, the work is done."""

    def tell(self, event: Event) -> bool:
        """Whether to stop that run's trial. No more of its events may then be told."""
