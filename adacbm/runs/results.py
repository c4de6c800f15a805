"""A sweep's runs as they stand in the store, and `results.csv`."""

import statistics
from dataclasses import dataclass

from adacbm.evaluation.names import METRIC_KEYS, metric_of
from adacbm.files import write_csv
from adacbm.runs.plan_record import Cell, PlanRecord
from adacbm.runs.store import RunStore


@dataclass(frozen=True)
class RunResult:
    status: str
    """`done`, `failed` or `pending`."""
    metrics: dict[str, float | None]
    concepts: int | None = None
    reason: str | None = None


class Results:
    def __init__(self, plan: PlanRecord, store: RunStore) -> None:
        self.plan = plan
        self.folder = store.sweep_folder(plan.name)
        self.runs = {run_id: _read(store, run_id) for run_id, _, _ in plan.runs()}

    def count(self, status: str) -> int:
        return sum(run.status == status for run in self.runs.values())

    def values(self, cell: Cell, metric: str) -> list[float]:
        """Over the seeds that have one."""
        values = (self.runs[run_id].metrics.get(metric) for run_id in cell.run_ids)
        return [value for value in values if value is not None]

    def best_cells(self) -> dict[str, Cell]:
        """For each dataset, the cell with the best mean `metric`, among those that have every seed."""
        metric = self.plan.metric
        sign = 1 if metric_of(metric).higher_is_better else -1
        complete = [
            cell for cell in self.plan.cells if len(self.values(cell, metric)) == len(self.plan.seeds)
        ]
        ranked = sorted(complete, key=lambda cell: -sign * statistics.fmean(self.values(cell, metric)))
        best: dict[str, Cell] = {}
        for cell in ranked:
            best.setdefault(str(cell.settings["dataset"]), cell)
        return best

    def save(self) -> None:
        settings = list(
            dict.fromkeys(key for cell in self.plan.cells for key in (*cell.axes, *cell.settings))
        )
        rows = [
            {"run_id": run_id, "status": self.runs[run_id].status, "seed": seed}
            | {key: cell.value_of(key) for key in settings}
            | {key: self.runs[run_id].metrics.get(key) for key in METRIC_KEYS}
            | {"concepts": self.runs[run_id].concepts, "reason": self.runs[run_id].reason}
            for run_id, cell, seed in self.plan.runs()
        ]
        write_csv(self.folder / "results.csv", rows)


def _read(store: RunStore, run_id: str) -> RunResult:
    if result := store.result(run_id):
        return RunResult("done", result["metrics"], result["concepts"])
    reason = store.failure(run_id)
    return RunResult("pending" if reason is None else "failed", {}, reason=reason)
