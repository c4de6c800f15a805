"""All the studies of a sweep, and what its plan learns from them."""

from pathlib import Path

from adacbm.files import damaged
from adacbm.runs.plan_record import Candidate, SearchRecord
from adacbm.runs.search_record import best_of
from adacbm.sweep.cells import PlannedCell
from adacbm.sweep.describe import Describer
from adacbm.sweep.plan import Plan
from adacbm.sweep.search.journal import open_journal
from adacbm.sweep.search.study import Study
from adacbm.sweep.spec import Settings
from adacbm.terminal import warn


class Studies:
    def __init__(self, plan: Plan, journal: Path, afresh: bool) -> None:
        """Gives each cell whose search is over its best setting."""
        self._plan = plan
        storage, describer = open_journal(journal), Describer(plan)
        by_key = {cell.study: cell for cell in reversed(plan.cells)}
        try:
            self._all = [
                Study(storage, cell, describer.cell(cell).name, plan.sweep.search, plan.sweep.metric, afresh)
                for cell in plan.cells
                if by_key[cell.study] is cell
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(journal) from error
        self.failures: dict[str, str] = {}
        self._candidates: dict[tuple[Study, int], Candidate] = {}
        for study in self._all:
            self.conclude(study)

    def unfinished(self) -> list[Study]:
        searching = {cell.study for cell in self._plan.cells if cell.is_searching}
        return [study for study in self._all if study.cell.study in searching]

    def candidate(self, study: Study, settings: Settings) -> PlannedCell:
        return self._plan.with_settings(study.cell, settings, self._plan.sweep.seeds[:1])

    def conclude(self, study: Study) -> list[PlannedCell]:
        """If the budget is spent, puts the best setting in the plan, and returns the cells that took it."""
        if study.unasked or study.running:
            return []
        cells, metric = self._plan.cells, self._plan.sweep.metric
        best = best_of(study.verdicts, metric)
        if best.state == "complete" and best.value is None:
            warn(f"{study.title}: no candidate has a {metric}, so the first is kept. Choose another metric.")
        positions = [at for at, cell in enumerate(cells) if cell.study == study.cell.study]
        for at in positions:
            cells[at] = self._plan.with_settings(cells[at], best.settings, self._plan.sweep.seeds)
        return [cells[at] for at in positions]

    def record(self, describer: Describer, with_importance: bool) -> SearchRecord:
        planned = {cell.study for cell in self._plan.cells}
        studies = [study for study in self._all if study.cell.study in planned]
        for study in studies:
            for verdict in study.verdicts:
                if (study, verdict.number) not in self._candidates:
                    cell = describer.cell(self.candidate(study, verdict.settings))
                    candidate = Candidate(verdict.number, verdict.state, verdict.value, verdict.epochs, cell)
                    self._candidates[study, verdict.number] = candidate
        search = self._plan.sweep.search
        return SearchRecord(
            parameters=list(search.parameters),
            trials=search.settings.trials,
            candidates=[
                self._candidates[study, number]
                for study in studies
                for number in sorted(one.number for one in study.verdicts)
            ],
            importance={str(study.cell.study): study.importance() for study in studies if with_importance},
            failures=self.failures,
        )
