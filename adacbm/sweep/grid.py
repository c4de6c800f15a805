"""A grid as a source of work: a trial for each cell, with the runs that it lacks."""

from collections.abc import Callable

from adacbm.sweep.cells import PlannedCell
from adacbm.sweep.inputs import InputLoader
from adacbm.sweep.plan import Plan
from adacbm.sweep.source import Trial
from adacbm.training.events import Event, Inputs


def cells_to_train(plan: Plan, is_done: Callable[[str], bool]) -> list[PlannedCell]:
    """Each with only the runs that are neither done nor in an earlier cell."""
    seen: set[str] = set()
    cells = []
    for cell in plan.cells:
        if runs := [run for run in cell.runs if run.id not in seen and not is_done(run.id)]:
            seen.update(run.id for run in runs)
            cells.append(PlannedCell(cell.place, cell.config, cell.materials, runs))
    return cells


class GridSource:
    def __init__(
        self, cells: list[PlannedCell], loader: InputLoader, listener: Callable[[Event], None]
    ) -> None:
        self.trials = len(cells)
        self._cells = iter(cells)
        self._loader = loader
        self._listener = listener

    def next_trial(self) -> Trial | None:
        if (cell := next(self._cells, None)) is None:
            return None
        concepts = {run.id: self._loader.concepts(run, cell.materials) for run in cell.runs}
        return Trial(cell.runs, Inputs(self._loader.features(cell.materials), concepts))

    def tell(self, event: Event) -> None:
        self._listener(event)
