"""The best run of each dataset: the cell with the best mean validation metric, then its best seed."""

import shlex
import statistics
from dataclasses import dataclass
from types import MappingProxyType

from adacbm.errors import InputError, counted, some_of, suggest
from adacbm.evaluation.names import METRIC_KEYS, metric_of, split_of
from adacbm.runs.plan_record import Cell, Member
from adacbm.runs.results import Results
from adacbm.runs.where import Where, cells_where, seeds_where
from adacbm.settings import as_text

CONTROLS = {
    "adapter.position": ("none",),
    "concepts.selection": ("random",),
    "concepts.pool": ("nonsense", "shuffled"),
}
"""Settings that a sweep holds for comparison alone."""
ANYWHERE: Where = MappingProxyType({})


@dataclass(frozen=True)
class Choice:
    member: Member
    metric: str
    cell_mean: float | None
    """Of `metric` over the cell's seeds. None when nothing was ranked."""
    reasons: list[str]
    """Why this run, in sentences."""

    @property
    def dataset(self) -> str:
        return dataset_of(self.member.cell)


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

    def value(member: Member) -> float | None:
        return results.runs[member.run_id].metrics.get(key)

    def mean(cell: Cell) -> float:
        return statistics.fmean(results.values(cell, key))

    wanted, notes = _without_controls(_distinct(planned), where)
    started = [cell for cell in wanted if finished(cell)]
    scored = [cell for cell in started if any(value(member) is not None for member in finished(cell))]
    if not started:
        return None
    if not scored:
        return _unranked(wanted, finished(started[0])[0], key, notes)

    # The mean of fewer seeds is more often the highest by luck.
    most = max(len(results.values(cell, key)) for cell in scored)
    sign = -1 if metric_of(key).higher_is_better else 1
    ranked = sorted((c for c in scored if len(results.values(c, key)) == most), key=lambda c: sign * mean(c))
    values = {m.run_id: own for m in finished(ranked[0]) if (own := value(m)) is not None}
    best = min((m for m in finished(ranked[0]) if m.run_id in values), key=lambda m: sign * values[m.run_id])

    figure = f"{as_figure(key, mean(ranked[0]))} over {counted(most, 'seed')}"
    reasons = [f"Its cell is the only one that was ranked, with a mean {key} of {figure}."]
    if len(ranked) > 1:
        second = f"{ranked[1].name} with {as_figure(key, mean(ranked[1]))}"
        reasons = [f"Its cell has the best mean {key} of {len(ranked):,} cells: {figure}. Next is {second}."]
    if len(values) > 1:
        reasons.append(f"Seed {best.seed} is the best of the cell's: {as_figure(key, values[best.run_id])}.")
    if unranked := len(wanted) - len(ranked):
        notes.append(f"Passed over {counted(unranked, 'cell')} with a {key} for fewer seeds, or for none.")
    if len({cell.data for cell in ranked}) > 1:
        notes.append("The cells were scored on different splits, so their figures do not compare fairly.")
    return Choice(best, key, mean(ranked[0]), reasons + notes)


def _distinct(cells: list[Cell]) -> list[Cell]:
    """Cells with the same runs are one."""
    first: dict[object, Cell] = {}
    for cell in cells:
        first.setdefault(tuple(cell.run_ids) or cell.study, cell)
    return list(first.values())


def _without_controls(cells: list[Cell], where: Where) -> tuple[list[Cell], list[str]]:
    """A control is asked for by its setting, by the variant that makes it one, or by leaving nothing else."""

    def is_asked_for(cell: Cell, key: str) -> bool:
        return key in where or ("variant" in where and key not in cell.axes)

    kept = [cell for cell in cells if all(is_asked_for(cell, key) for key in controls_of(cell))]
    if len(kept) in (0, len(cells)):
        return cells, []
    settings = {
        f"{key}={value}" for cell in cells if cell not in kept for key, value in controls_of(cell).items()
    }
    return kept, [f"Passed over {counted(len(cells) - len(kept), 'control')} ({some_of(sorted(settings))})."]


def _unranked(cells: list[Cell], first: Member, key: str, notes: list[str]) -> Choice:
    if len(cells) == 1:
        reason = f"There is no {key} to rank by, so this is the first finished seed of the only cell."
        return Choice(first, key, None, [reason, *notes])
    varied = [name for name in first.cell.axes if len({cell.value_of(name) for cell in cells}) > 1]
    example = " ".join(
        f"--where {shlex.quote(f'{name}={as_text(first.cell.value_of(name))}')}" for name in varied
    )
    raise InputError(
        f"{dataset_of(first.cell)}: has no {key} to rank its {len(cells):,} cells by, and the test split "
        f"chooses nothing. Narrow the choice to one cell ({example}), or name a run with --run."
    )
