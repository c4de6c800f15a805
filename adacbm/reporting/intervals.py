"""A cell's 95 % interval, and its paired difference from another, from the stored predictions."""

from functools import lru_cache

from adacbm.evaluation.bootstrap import RESAMPLES, Difference, Interval, Resampled, resample
from adacbm.evaluation.weighted import FROM_PREDICTIONS
from adacbm.files import digest
from adacbm.runs.folds import JOINT
from adacbm.runs.plan_record import Cell
from adacbm.runs.results import Results

MAX_RUNS = 1000
"""Beyond it, reading every run's predictions takes minutes, for tables that nobody reads."""


def about_intervals(results: Results) -> str:
    if results.size > MAX_RUNS:
        return f"A sweep of over {MAX_RUNS:,} runs gets no intervals."
    return (
        f"Intervals are at 95 %, from {RESAMPLES:,} bootstrap samples of the groups (of the images, where there "
        "are none). They cover the luck of which cases were scored, for the mean of these trained models: "
        "not other seeds, other training data or another clinic."
    )


def interval(results: Results, cell: Cell, key: str) -> Interval | None:
    """None if predictions can't give the metric, no seed is done, a fold is missing, or the sweep is too large."""
    found = _resampled(results, tuple(cell.run_ids), key)
    return found[1].interval() if found else None


def difference(results: Results, cell: Cell, reference: Cell, key: str) -> Difference | None:
    """Also None unless both were scored on the same images."""
    own, other = (_resampled(results, tuple(one.run_ids), key) for one in (cell, reference))
    return own[1].minus(other[1]) if own and other and own[0] == other[0] else None


@lru_cache(maxsize=1024)
def _resampled(results: Results, run_ids: tuple[str, ...], key: str) -> tuple[str, Resampled] | None:
    """With a digest of the images that it is of."""
    split, _, metric = key.partition("/")
    if metric not in FROM_PREDICTIONS or results.size > MAX_RUNS:
        return None
    scored = [run_id for run_id in run_ids if results.runs[run_id].metrics.get(key) is not None]
    if any(results.stored_ids(one) != one.split(JOINT) for one in scored):
        return None
    models = [one for run_id in scored for one in results.predictions(run_id, split)]
    if not models:
        return None
    first = models[0]
    resampled = resample(metric, [one.logits for one in models], first.labels, first.groups)
    images = digest([first.ids, first.labels.tolist(), first.groups.tolist()])
    return (images, resampled) if resampled else None
