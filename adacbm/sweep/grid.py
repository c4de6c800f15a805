"""A grid as a source of work: a trial for each cell, with the runs that it lacks."""

from collections import deque
from collections.abc import Iterable

from adacbm.sweep.cells import PlannedCell
from adacbm.sweep.recorder import Recorder
from adacbm.sweep.source import Trial
from adacbm.training.events import Event, Run


class GridSource:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._queue: deque[tuple[PlannedCell, list[Run]]] = deque()
        self._seen: set[str] = set()

    @property
    def trials(self) -> int:
        return len(self._queue)

    def add(self, cells: Iterable[PlannedCell]) -> None:
        for cell in cells:
            runs = self._undone(cell, [run for run in cell.runs if run.id not in self._seen])
            self._seen.update(run.id for run in cell.runs)
            if runs:
                self._queue.append((cell, runs))
                self._recorder.tally.expect(cell.epochs * len(runs))

    def next_trial(self) -> Trial | None:
        for _ in range(len(self._queue)):
            cell, queued = self._queue.popleft()
            if any(self._recorder.is_training(run.id) for run in queued):  # As another study's candidate.
                self._queue.append((cell, queued))
                continue
            runs = self._undone(cell, queued)  # Another launch may have stored some meanwhile.
            self._recorder.tally.expect(cell.epochs * (len(runs) - len(queued)))
            if runs:
                return self._recorder.start(cell, runs, cell.epochs)
        return None

    def tell(self, event: Event) -> bool:
        self._recorder.record(event)
        return False

    def _undone(self, cell: PlannedCell, runs: list[Run]) -> list[Run]:
        undone = []
        for run in runs:
            if self._recorder.is_done(run.id):
                self._recorder.found(cell, run)
            else:
                undone.append(run)
        return undone
