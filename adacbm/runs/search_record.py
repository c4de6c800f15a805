"""What a stored plan says of its searches."""

from collections import defaultdict
from dataclasses import dataclass

from adacbm.evaluation.names import metric_of
from adacbm.runs.plan_record import Candidate, Cell, PlanRecord, SearchRecord


@dataclass(frozen=True)
class CellSearch:
    cell: Cell
    candidates: list[Candidate]
    best: Candidate | None
    """So far. Of equals, the first."""


def searches(plan: PlanRecord) -> list[CellSearch]:
    """One for each study."""
    by_study: dict[str | None, list[Candidate]] = defaultdict(list)
    for candidate in plan.search.candidates if plan.search else []:
        by_study[candidate.cell.study].append(candidate)
    sign = 1 if metric_of(plan.metric).higher_is_better else -1
    found: dict[str, CellSearch] = {}
    for cell in plan.cells:
        if cell.study and cell.study not in found:
            scored = [
                one for one in by_study[cell.study] if one.state == "complete" and one.value is not None
            ]
            best = max(scored, key=lambda one: sign * (one.value or 0), default=None)
            found[cell.study] = CellSearch(cell, by_study[cell.study], best)
    return list(found.values())


def epochs_saved(search: SearchRecord) -> tuple[int, int]:
    """By pruning, and out of how many. Candidates that were answered from the record count in neither."""
    trained = [(one, int(str(one.cell.settings["train.epochs"]))) for one in search.candidates if one.epochs]
    saved = sum(in_full - one.epochs for one, in_full in trained if one.state == "pruned")
    return saved, saved + sum(one.epochs for one, _ in trained)
