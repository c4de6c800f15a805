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
        """How many there are in all, so that resources can be shared out."""

    def next_trial(self) -> Trial | None:
        """`None` when there is no more."""

    def tell(self, event: Event) -> None: ...
