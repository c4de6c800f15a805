"""A sweep's runs as they stand in the store, as `results.csv` and `trials.csv`."""

from dataclasses import dataclass

from adacbm.evaluation.names import METRIC_KEYS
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
        statuses = [run.status for run in self.runs.values()] + ["pending"] * len(self._awaiting_search())
        return statuses.count(status)

    def values(self, cell: Cell, metric: str) -> list[float]:
        """Over the seeds that have one."""
        values = (self.runs[run_id].metrics.get(metric) for run_id in cell.run_ids)
        return [value for value in values if value is not None]

    def failures(self) -> dict[str, str]:
        """Reasons, by the run's readable name."""
        reasons = {member.name: self.runs[member.run_id].reason for member in self.plan.members()}
        of_candidates = self.plan.search.failures if self.plan.search else {}
        return of_candidates | {name: reason for name, reason in reasons.items() if reason}

    def rows(self) -> list[dict[str, object]]:
        keys, rows = _keys_of(self.plan.cells), []
        for member in self.plan.members() + self._awaiting_search():
            run = self.runs.get(member.run_id, RunResult("pending", {}))
            rows.append(
                {"run_id": member.run_id, "status": run.status, "seed": member.seed}
                | {key: member.cell.value_of(key) for key in keys}
                | {key: run.metrics.get(key) for key in METRIC_KEYS}
                | {"concepts": run.concepts, "reason": run.reason}
            )
        return rows

    def candidate_rows(self) -> list[dict[str, object]]:
        """With no test metric: a search must not be steered by one, not even by hand."""
        candidates = self.plan.search.candidates if self.plan.search else []
        keys = _keys_of([one.cell for one in candidates])
        return [
            {"study": one.cell.study, "number": one.number, "state": one.state}
            | {"run_id": one.cell.run_ids[0], self.plan.metric: one.value, "epochs_trained": one.epochs}
            | {key: one.cell.value_of(key) for key in keys}
            for one in candidates
        ]

    def save(self) -> None:
        write_csv(self.folder / "results.csv", self.rows())
        if candidates := self.candidate_rows():
            write_csv(self.folder / "trials.csv", candidates)
        else:
            (self.folder / "trials.csv").unlink(missing_ok=True)

    def _awaiting_search(self) -> list[Member]:
        searching = {cell.study: cell for cell in self.plan.cells if not cell.run_ids}
        return [Member("", cell, seed) for cell in searching.values() for seed in self.plan.seeds]


def _keys_of(cells: list[Cell]) -> list[str]:
    return list(dict.fromkeys(key for cell in cells for key in (*cell.axes, *cell.settings)))


def _read(store: RunStore, run_id: str) -> RunResult:
    if result := store.result(run_id):
        return RunResult("done", result["metrics"], result["concepts"])
    reason = store.failure(run_id)
    return RunResult("pending" if reason is None else "failed", {}, reason=reason)
