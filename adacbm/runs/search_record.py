"""What a stored plan says of its searches."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from adacbm.evaluation.names import metric_of
from adacbm.runs.plan_record import Candidate, Cell, PlanRecord, SearchRecord


class Tried(Protocol):
    @property
    def number(self) -> int: ...
    @property
    def state(self) -> str: ...
    @property
    def value(self) -> float | None: ...


AnyTried = TypeVar("AnyTried", bound=Tried)


def best_of(candidates: Iterable[AnyTried], metric: str) -> AnyTried:
    """A complete one, if there is any. Of equals the first: the cell's own settings, if they were tried."""
    sign = 1 if metric_of(metric).higher_is_better else -1

    def merit(one: Tried) -> tuple[bool, float, int]:
        return one.state == "complete", -math.inf if one.value is None else sign * one.value, -one.number

    return max(candidates, key=merit)


@dataclass(frozen=True)
class CellSearch:
    cell: Cell
    candidates: list[Candidate]
    best: Candidate | None
    """So far."""


def searches(plan: PlanRecord) -> list[CellSearch]:
    """One for each study."""
    by_study: dict[str | None, list[Candidate]] = defaultdict(list)
    for candidate in plan.search.candidates if plan.search else []:
        by_study[candidate.cell.study].append(candidate)
    found: dict[str, CellSearch] = {}
    for cell in plan.cells:
        if cell.study and cell.study not in found:
            tried = by_study[cell.study]
            found[cell.study] = CellSearch(cell, tried, best_of(tried, plan.metric) if tried else None)
    return list(found.values())


def epochs_saved(search: SearchRecord) -> tuple[int, int]:
    """By pruning, and out of how many. Candidates that were answered from the record count in neither."""
    pruned = [one for one in search.candidates if one.state == "pruned" and one.epochs]
    saved = sum(int(str(one.cell.settings["train.epochs"])) - one.epochs for one in pruned)
    return saved, saved + sum(one.epochs for one in search.candidates)
