"""A cross-validation's folds as one cell, whose runs each pool the folds of one seed."""

import dataclasses
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from adacbm.evaluation.names import split_of
from adacbm.evaluation.weighted import FROM_CONFUSION, from_confusion
from adacbm.runs.plan_record import Cell, DataSummary, PlanRecord
from adacbm.runs.run_result import RunResult, defined, kappas
from adacbm.settings import Value

FOLD = "split.fold"
JOINT = "+"
"""Between the ids, or the keys of the data, of the folds that are pooled."""
NEED_PREDICTIONS = ("auroc", "ece")
"""What the folds' confusion matrices and means can't give."""


def without_fold(cell: Cell) -> Cell:
    """Without that axis."""
    return dataclasses.replace(cell, axes={key: value for key, value in cell.axes.items() if key != FOLD})


def folds_together(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Cells that differ only in their fold. Without cross-validation each is by itself."""
    together: dict[Hashable, dict[Value, Cell]] = defaultdict(dict)
    for cell in cells:
        together[tuple(without_fold(cell).axes.items())].setdefault(cell.axes.get(FOLD), cell)
    return [list(by_fold.values()) for by_fold in together.values()]


def pooled_plan(plan: PlanRecord) -> PlanRecord:
    cells, data = [], {}
    for folds in folds_together(plan.cells):
        cells.append(without_fold(folds[0] if folds[0].axes.get(FOLD) is None else _pooled_cell(folds)))
        data[cells[-1].data] = _pooled_data([plan.data[one.data] for one in folds])
    axes = {key: values for key, values in plan.axes.items() if key != FOLD}
    return dataclasses.replace(plan, axes=axes, cells=cells, data=data)


def is_pooled(cell: Cell) -> bool:
    return bool(cell.settings.get("split.folds")) and FOLD not in cell.settings


def pooled_run(folds: Sequence[tuple[RunResult, DataSummary]]) -> RunResult:
    """Of the folds that are done. What confusion matrices can't give is a mean, weighted by images."""
    done = [(run, data) for run, data in folds if run.status == "done"]
    if not done:
        return next((run for run, _ in folds if run.status == "failed"), folds[0][0])
    first, runs = done[0][0], [run for run, _ in done]
    metrics: dict[str, float | None] = {}
    for key in first.metrics:
        values = [value for run in runs if (value := run.metrics.get(key)) is not None]
        images = [sum(data.counts.get(split_of(key), {}).values()) or 1 for _, data in done]
        metrics[key] = statistics.fmean(values, images) if len(values) == len(done) else None
    confusion = {
        split: np.sum([run.confusion[split] for run in runs], axis=0).tolist()
        for split in first.confusion
        if all(split in run.confusion for run in runs)
    }
    for split, matrix in confusion.items():
        for name in set(FROM_CONFUSION) - {"kappa"}:
            metrics[f"{split}/{name}"] = defined(from_confusion(name, np.array(matrix)))
    metrics |= kappas(confusion, first.classes, done[0][1].grades)
    return dataclasses.replace(first, metrics=metrics, confusion=confusion)


def _pooled_cell(folds: list[Cell]) -> Cell:
    """A setting for which the folds' searches chose different values has none."""
    return dataclasses.replace(
        folds[0],
        settings={
            key: value if all(cell.settings.get(key) == value for cell in folds) else None
            for key, value in folds[0].settings.items()
            if key != FOLD
        },
        data=JOINT.join(cell.data for cell in folds),
        run_ids=[JOINT.join(ids) for ids in zip(*(cell.run_ids for cell in folds), strict=False)],
    )


def _pooled_data(folds: list[DataSummary]) -> DataSummary:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for data in folds:
        for split, by_class in data.counts.items():
            counts[split].update(by_class)
    return dataclasses.replace(
        folds[0],
        counts={split: dict(by_class) for split, by_class in counts.items()},
        caveats=list(dict.fromkeys(caveat for data in folds for caveat in data.caveats)),
    )
