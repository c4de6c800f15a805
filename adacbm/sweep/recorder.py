"""What the driver does with each event: it stores the run, tells the mirror, and shows the progress."""

import math
from collections import Counter
from collections.abc import Callable

from adacbm.config import TrainSettings
from adacbm.interrupts import uninterrupted
from adacbm.runs.plan_record import Member, PlanRecord
from adacbm.runs.run_files import save_run
from adacbm.runs.store import RunStore
from adacbm.sweep.cells import PlannedCell
from adacbm.sweep.inputs import InputLoader
from adacbm.terminal import ProgressBar
from adacbm.training.events import Event, Failed, Finished, Progress


def total_epochs(cells: list[PlannedCell]) -> int:
    return sum(cell.config[TrainSettings].epochs * len(cell.runs) for cell in cells)


class Recorder:
    def __init__(
        self,
        record: PlanRecord,
        cells: list[PlannedCell],
        loader: InputLoader,
        store: RunStore,
        on_stored: Callable[[Member], None],
    ) -> None:
        self._runs = {run.id: (run, cell.materials) for cell in cells for run in cell.runs}
        self._members = {member.run_id: member for member in record.members()}
        self._loader, self._store, self._on_stored = loader, store, on_stored
        self._epochs: Counter[str] = Counter()
        self.trained = 0
        self.failures: dict[str, str] = {}

    def record(self, event: Event, bar: ProgressBar) -> None:
        run, materials = self._runs[event.run_id]
        steps, latest = run.config[TrainSettings].epochs - self._epochs[run.id], ""
        match event:
            case Progress(epoch=epoch):
                split = "val" if "val/accuracy" in epoch else "train"
                steps, latest = 1, f", {split} {100 * epoch.get(f'{split}/accuracy', math.nan):.1f} %"
            case Finished():
                concepts, revision = self._loader.concepts(run, materials), self._loader.revision(materials)
                with uninterrupted():
                    save_run(self._store, run, materials, concepts, revision, event)
                    self.trained += 1
                self._on_stored(self._members[run.id])
            case Failed(reason=reason):
                self._store.save_failure(run.id, reason)
                self.failures[run.id] = reason
        self._epochs[run.id] += steps
        failed = f", {len(self.failures)} failed" if self.failures else ""
        bar.advance(
            steps,
            f"{self.trained} of {len(self._runs)} runs done{failed}; {self._members[run.id].name}{latest}",
        )
