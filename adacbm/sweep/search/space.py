"""What a search may try, and how it goes about it."""

import math
from dataclasses import dataclass, field
from typing import TypeAlias

from adacbm.settings import Section, Value, setting


@dataclass(frozen=True)
class Choices:
    by_label: dict[str, Value]
    """A study holds the labels, so that it holds no path."""

    def value(self, drawn: Value) -> Value:
        return self.by_label[str(drawn)]

    def drawn_for(self, value: Value) -> Value:
        """`None` if the value lies outside."""
        return next((label for label, own in self.by_label.items() if own == value), None)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    whole: bool
    """Whether the setting takes whole numbers."""
    q: float | None = None
    """What is drawn is rounded to a multiple of this."""

    def value(self, drawn: Value) -> Value:
        number = float(str(drawn))
        if self.q:
            lowest, highest = self.multiples()
            number = float(f"{self.q * min(max(round(number / self.q), lowest), highest):.12g}")
        return round(number) if self.whole else number

    def drawn_for(self, value: Value) -> Value:
        inside = isinstance(value, int | float) and self.low <= value <= self.high
        return value if inside and self.value(value) == value else None

    def multiples(self) -> tuple[int, int]:
        """The first and the last multiple of `q` that lie inside."""
        q = self.q or 1
        return math.ceil(round(self.low / q, 9)), math.floor(round(self.high / q, 9))


Parameter: TypeAlias = Choices | Range


@dataclass(frozen=True)
class SearchSettings(Section):
    prefix = "search."
    trials: int = setting(20, minimum=1, maximum=10_000)
    sampler: str = setting("tpe", choices=("tpe", "random"))
    pruner: str = setting("median", choices=("median", "hyperband", "none"))
    warmup: float = setting(0.25, minimum=0, below=1)
    """The share of a cell's epochs in which nothing is pruned."""


@dataclass
class Search:
    settings: SearchSettings = field(default_factory=SearchSettings)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    """With none, the sweep is a plain grid."""

    def __bool__(self) -> bool:
        return bool(self.parameters)

    def choices(self, key: str) -> list[Value]:
        space = self.parameters.get(key)
        return list(space.by_label.values()) if isinstance(space, Choices) else []

    def signature(self) -> object:
        spaces = {
            key: list(space.by_label) if isinstance(space, Choices) else vars(space)
            for key, space in self.parameters.items()
        }
        return [spaces, self.settings.sampler, self.settings.pruner, self.settings.warmup]
