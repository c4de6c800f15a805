"""What the benchmark prints."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

SAME_ACCURACY = 0.03
"""Rounding alone leads two runs apart, by up to what two seeds differ."""


@dataclass(frozen=True)
class Figure:
    name: str
    samples: Sequence[float]
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""
    accuracies: tuple[float, float] | None = None
    """On the test split, ours first. If they differ, the figure means nothing."""

    @property
    def is_sound(self) -> bool:
        return not self.accuracies or abs(self.accuracies[0] - self.accuracies[1]) <= SAME_ACCURACY

    def __str__(self) -> str:
        median, verdict = statistics.median(self.samples), ""
        if self.at_least is not None:
            verdict = f"{'meets' if median >= self.at_least else 'MISSES'} ≥ {self.at_least:g}"
        elif self.at_most is not None:
            verdict = f"{'meets' if median <= self.at_most else 'MISSES'} ≤ {self.at_most:g}"
        spread = f" ({min(self.samples):.3g} to {max(self.samples):.3g})" if len(self.samples) > 1 else ""
        line = f"  {self.name:<44} {f'{median:.3g} {self.unit}{spread}':<46} {verdict}".rstrip()
        details = [self.detail] if self.detail else []
        if self.accuracies:
            both = " against ".join(f"{100 * one:.1f} %" for one in self.accuracies)
            details.append(f"{'accuracy' if self.is_sound else 'ACCURACY DIFFERS:'} {both}")
        return f"{line}\n      {'; '.join(details)}" if details else line


def ratios(above: Sequence[float], below: Sequence[float], times: float = 1) -> list[float]:
    """Of neighbours in time, so that a machine's changes of speed cancel."""
    return [times * one / other for one, other in zip(above, below, strict=True)]
