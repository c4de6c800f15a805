"""What the benchmark prints."""

import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass

SAME_ACCURACY = 0.02


@dataclass(frozen=True)
class Figure:
    name: str
    samples: Sequence[float]
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    def __str__(self) -> str:
        median, verdict = statistics.median(self.samples), ""
        if self.at_least is not None:
            verdict = f"{'meets' if median >= self.at_least else 'MISSES'} ≥ {self.at_least:g}"
        elif self.at_most is not None:
            verdict = f"{'meets' if median <= self.at_most else 'MISSES'} ≤ {self.at_most:g}"
        spread = f" ({min(self.samples):.3g} to {max(self.samples):.3g})" if len(self.samples) > 1 else ""
        line = f"  {self.name:<44} {f'{median:.3g} {self.unit}{spread}':<46} {verdict}".rstrip()
        return f"{line}\n      {self.detail}" if self.detail else line


def ratios(above: Sequence[float], below: Sequence[float], times: float = 1) -> list[float]:
    """Of neighbours in time, so that a machine's changes of speed cancel."""
    return [times * one / other for one, other in zip(above, below, strict=True)]


def same_accuracy(what: str, ours: float, other: float) -> str:
    """Ends the benchmark if they differ: a speed means nothing then."""
    both = f"{100 * ours:.1f} % against {100 * other:.1f} %"
    if abs(ours - other) > SAME_ACCURACY:
        sys.exit(f"FAILED: {what}: the test accuracy is {both}.")
    return f"accuracy {both}"
