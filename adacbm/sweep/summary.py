"""A sweep's own folder, kept up to date while it runs: the plan, `results.csv`, tables and figures."""

import time
from typing import TYPE_CHECKING

from adacbm.reporting.sweep_files import write_sweep_files
from adacbm.runs.plan_record import PlanRecord
from adacbm.runs.results import Results
from adacbm.runs.store import RunStore
from adacbm.sweep.describe import Describer

if TYPE_CHECKING:
    from adacbm.sweep.search.studies import Studies

SECONDS_BETWEEN_SAVES = 3


class Summary:
    def __init__(
        self, describer: Describer, studies: "Studies | None", store: RunStore, command: str
    ) -> None:
        self._describer, self._studies, self._store, self._command = describer, studies, store, command
        self._next_save = 0.0

    def save_plan_if_due(self) -> bool:
        """For `adacbm status`. A large plan is saved more rarely, so that it never takes much of the time."""
        if (started := time.monotonic()) < self._next_save:
            return False
        self.record().save(self._store)
        self._next_save = time.monotonic() + max(SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - started))
        return True

    def save(self, is_last: bool = False) -> Results:
        """Figures are slow, so only the last time has them."""
        record = self.record(is_last)
        record.save(self._store)
        results = Results(record, self._store)
        write_sweep_files(results, with_figures=is_last)
        return results

    def record(self, is_last: bool = False) -> PlanRecord:
        search = self._studies.record(self._describer, with_importance=is_last) if self._studies else None
        return self._describer.record(self._command, search)
