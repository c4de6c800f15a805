"""How far a launch has come: on its own progress bar, and on disk for `adacbm status`."""

import contextlib
import time
from collections.abc import Iterator

from adacbm.runs.sweep_lock import SweepLock
from adacbm.terminal import ProgressBar, progress

SECONDS_BETWEEN_NOTES = 2


class Tally:
    """Work is counted by its estimated `cost`."""

    def __init__(self, lock: SweepLock) -> None:
        self._lock = lock
        self._bar: ProgressBar | None = None
        self._total = self._done = 0.0
        self._first: tuple[float, float] | None = None
        """When the first epoch came in, and the work done by then: start-up says nothing of the pace."""
        self._noted_at = 0.0
        self._detail = "starting"

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        with progress("Training", self._total) as self._bar:
            yield

    def expect(self, work: float) -> None:
        self._total += work

    def advance(self, work: float, detail: str | None = None) -> None:
        self._done += work
        self._detail = detail or self._detail
        now = time.monotonic()
        if self._bar:
            self._bar.move_to(self._done, self._total, self._detail)
            started, done_then = self._first = self._first or (now, self._done)
            if now - max(started, self._noted_at) > SECONDS_BETWEEN_NOTES and self._done > done_then:
                self._noted_at = now
                self._lock.note((self._total - self._done) * (now - started) / (self._done - done_then))
