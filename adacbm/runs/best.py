"""The best run of each dataset: the cell with the best mean validation metric, then its best seed.

The folds of a cross-validation are one cell here. They are never ranked, as the best fold is only the easiest.
"""

import dataclasses
import math
import shlex
import statistics
from dataclasses import dataclass
from types import MappingProxyType
from typing import TypeAlias

from adacbm.errors import InputError, counted, some_of, suggest
from adacbm.evaluation.names import METRIC_KEYS, metric_of, split_of
from adacbm.runs.folds import FOLD
from adacbm.runs.plan_record import Cell, Member
from adacbm.runs.results import Results
from adacbm.runs.where import Where, cells_where, seeds_where
from adacbm.sections import SplitSettings
from adacbm.settings import Value, as_text

CONTROLS = {
    "adapter.position": ("none",),
    "concepts.selection": ("random",),
    "concepts.pool": ("nonsense", "shuffled"),
    "split.source": ("ungrouped",),
}
"""Settings that a sweep holds for comparison alone."""
ANYWHERE: Where = MappingProxyType({})

Folds: TypeAlias = list[Cell]
"""Cells that differ only in their fold. Without cross-validation there is one."""


@dataclass(frozen=True)
class Choice:
    member: Member
    metric: str
    cell_mean: float | None
    """Of `metric` over the cell's seeds and folds. None when nothing was ranked."""
    reasons: list[str]
    """Why this run, in sentences."""

    @property
    def dataset(self) -> str:
        return dataset_of(self.member.cell)

    @property
    def cell_name(self) -> str:
        """Of what was ranked, which is no single fold."""
        return _without_fold(self.member.cell).name


def choose_best(results: Results, where: Where = ANYWHERE, metric: str | None = None) -> list[Choice]:
    """One for each dataset that has a finished run. `metric` is by default the sweep's."""
    plan = results.plan
    key, seeds = _ranking_metric(metric or plan.metric), seeds_where(plan, where)
    by_dataset: dict[str, list[Cell]] = {}
    for cell in cells_where(plan, where):
        by_dataset.setdefault(dataset_of(cell), []).append(cell)
    choices = [_choose_among(cells, results, where, seeds, key) for cells in by_dataset.values()]
    if not any(choices):
        raise InputError(f"{plan.name}: has no finished run to choose from. Launch it again to finish it.")
    return [choice for choice in choices if choice]


def choose_run(results: Results, run_id: str) -> Choice:
    """The start of an id is enough."""
    plan = results.plan
    found = [member for member in plan.members() if member.run_id.startswith(run_id)]
    if len(found) != 1:
        count = counted(len(found), "run") if found else "no run"
        raise InputError(f"--run: {plan.name} has {count} '{run_id}'. Copy a run_id from its results.csv.")
    if (status := results.runs[found[0].run_id].status) != "done":
        state = "has failed" if status == "failed" else "is not finished"
        raise InputError(f"--run: {found[0].run_id} {state}. Launch {plan.name} again, or name another.")
    return Choice(found[0], plan.metric, None, ["It was named by its id, so nothing was ranked."])


def dataset_of(cell: Cell) -> str:
    return str(cell.settings["dataset"])


def controls_of(cell: Cell) -> dict[str, str]:
    """The settings that make it a control."""
    return {key: str(cell.value_of(key)) for key, values in CONTROLS.items() if cell.value_of(key) in values}


def as_figure(metric: str, value: float) -> str:
    return f"{100 * value:.1f} %" if metric_of(metric).is_fraction else f"{value:.3f}"


def _ranking_metric(name: str) -> str:
    key = name if "/" in name else f"val/{name}"
    if key not in METRIC_KEYS:
        choices = [known for known in METRIC_KEYS if split_of(known) == "val"]
        raise InputError(f"--metric: '{name}' is no metric. {suggest(key, choices)}")
    if split_of(key) == "test":
        fix = f"Use val/{key.partition('/')[2]}, or name a run with --run."
        raise InputError(f"--metric: {key} is on the test split, which must choose nothing. {fix}")
    return key


def _choose_among(
    planned: list[Cell], results: Results, where: Where, seeds: list[int], key: str
) -> Choice | None:
    def finished(cell: Cell) -> list[Member]:
        runs = zip(results.plan.seeds, cell.run_ids, strict=False)
        members = (Member(run_id, cell, seed) for seed, run_id in runs if seed in seeds)
        return [member for member in members if results.runs[member.run_id].status == "done"]

    def scores(folds: Folds) -> list[float]:
        return [value for cell in folds for value in results.values(cell, key)]

    def mean(folds: Folds) -> float:
        return statistics.fmean(scores(folds))

    wanted, notes = _without_controls(_with_their_folds(_distinct(planned)), where)
    started = [folds for folds in wanted if any(map(finished, folds))]
    scored = [folds for folds in started if scores(folds)]
    if not started:
        return None
    if not scored:
        return _unranked(wanted, next(filter(None, map(finished, started[0])))[0], key, notes)

    # The mean of fewer seeds is more often the highest by luck.
    most = max(len(scores(folds)) / len(folds) for folds in scored)
    sign = -1 if metric_of(key).higher_is_better else 1
    ranked = sorted(
        (one for one in scored if len(scores(one)) / len(one) == most), key=lambda f: sign * mean(f)
    )
    winner = ranked[0]
    members = next(filter(None, map(finished, winner)))
    values = {m.run_id: own for m in members if (own := results.runs[m.run_id].metrics.get(key)) is not None}
    best = min(members, key=lambda m: sign * values[m.run_id] if m.run_id in values else math.inf)

    count = len(scores(winner))
    over = counted(count, "seed") if len(winner) == 1 else f"{count:,} runs in {len(winner)} folds"
    figure = f"{as_figure(key, mean(winner))} over {over}"
    reasons = [f"Its cell is the only one that was ranked, with a mean {key} of {figure}."]
    if len(ranked) > 1:
        second = f"{_without_fold(ranked[1][0]).name} with {as_figure(key, mean(ranked[1]))}"
        reasons = [f"Its cell has the best mean {key} of {len(ranked):,} cells: {figure}. Next is {second}."]
    if len(winner) > 1:
        reasons.append(
            "Folds are not ranked: this is the first, whatever its score. "
            "For a final model, train this setting without split.folds."
        )
    if len(values) > 1:
        whose = "cell" if len(winner) == 1 else "fold"
        reasons.append(
            f"Seed {best.seed} is the best of the {whose}'s: {as_figure(key, values[best.run_id])}."
        )
    if unranked := len(wanted) - len(ranked):
        notes.append(f"Passed over {counted(unranked, 'cell')} with a {key} for fewer seeds, or for none.")
    if len({folds[0].data for folds in ranked}) > 1 and len(set(map(_validation_of, ranked))) > 1:
        notes.append("The cells were scored on different splits, so their figures do not compare fairly.")
    return Choice(best, key, mean(winner), reasons + notes)


def _without_fold(cell: Cell) -> Cell:
    return dataclasses.replace(cell, axes={key: value for key, value in cell.axes.items() if key != FOLD})


def _with_their_folds(cells: list[Cell]) -> list[Folds]:
    together: dict[tuple[Value, ...], Folds] = {}
    for cell in cells:
        together.setdefault(tuple(_without_fold(cell).axes.values()), []).append(cell)
    return list(together.values())


def _validation_of(folds: Folds) -> tuple[Value, ...]:
    """Less training data leaves the validation images as they are."""
    keys = SplitSettings.declared().keys() - {"split.shots", "split.train_fraction"}
    return tuple(folds[0].value_of(key) for key in sorted(keys))


def _distinct(cells: list[Cell]) -> list[Cell]:
    """Cells with the same runs are one."""
    first: dict[object, Cell] = {}
    for cell in cells:
        first.setdefault(tuple(cell.run_ids) or cell.study, cell)
    return list(first.values())


def _without_controls(cells: list[Folds], where: Where) -> tuple[list[Folds], list[str]]:
    """A control is asked for by its setting, by the variant that makes it one, or by leaving nothing else."""

    def is_asked_for(cell: Cell, key: str) -> bool:
        return key in where or ("variant" in where and key not in cell.axes)

    kept = [one for one in cells if all(is_asked_for(one[0], key) for key in controls_of(one[0]))]
    if len(kept) in (0, len(cells)):
        return cells, []
    settings = {
        f"{key}={value}" for one in cells if one not in kept for key, value in controls_of(one[0]).items()
    }
    return kept, [f"Passed over {counted(len(cells) - len(kept), 'control')} ({some_of(sorted(settings))})."]


def _unranked(cells: list[Folds], first: Member, key: str, notes: list[str]) -> Choice:
    if len(cells) == 1:
        reason = f"There is no {key} to rank by, so this is the first finished seed of the only cell."
        return Choice(first, key, None, [reason, *notes])
    varied = [name for name in first.cell.axes if len({one[0].value_of(name) for one in cells}) > 1]
    example = " ".join(
        f"--where {shlex.quote(f'{name}={as_text(first.cell.value_of(name))}')}" for name in varied
    )
    raise InputError(
        f"{dataset_of(first.cell)}: has no {key} to rank its {len(cells):,} cells by, and the test split "
        f"chooses nothing. Narrow the choice to one cell ({example}), or name a run with --run."
    )
