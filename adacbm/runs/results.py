"""A sweep's runs as they stand in the store, and `results.csv`."""

import statistics
from dataclasses import dataclass

from adacbm.evaluation.names import METRIC_KEYS, metric_of
from adacbm.files import write_csv
from adacbm.runs.plan_record import Cell, Member, PlanRecord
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
        self.runs = {member.run_id: _read(store, member.run_id) for member in plan.members()}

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
        searching = {cell.study: cell for cell in self.plan.cells if not cell.run_ids}.values()
        unnamed = [Member("", cell, seed) for cell in searching for seed in self.plan.seeds]
        rows = []
        for member in self.plan.members() + unnamed:
            run = self.runs.get(member.run_id, RunResult("pending", {}))
            rows.append(
                {"run_id": member.run_id, "status": run.status, "seed": member.seed}
                | {key: member.cell.value_of(key) for key in settings}
                | {key: run.metrics.get(key) for key in METRIC_KEYS}
                | {"concepts": run.concepts, "reason": run.reason}
            )
        write_csv(self.folder / "results.csv", rows)


def _read(store: RunStore, run_id: str) -> RunResult:
    if result := store.result(run_id):
        return RunResult("done", result["metrics"], result["concepts"])
    reason = store.failure(run_id)
    return RunResult("pending" if reason is None else "failed", {}, reason=reason)
