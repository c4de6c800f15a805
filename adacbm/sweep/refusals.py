"""Mistakes that show only in a sweep as a whole."""

import itertools
import math

from adacbm.errors import InputError, suggest
from adacbm.evaluation.names import split_of
from adacbm.runs.folds import FOLD
from adacbm.sweep.spec import MAX_RUNS, Sweep
from adacbm.sweep.values import ValueReader


def refuse_conflicts(sweep: Sweep, place: str) -> None:
    """The grid, the variants and the search rank alike, so only one of them may set a key."""
    by_variants = {
        key: f"variants.{name}.{key}" for name, settings in sweep.variants.items() for key in settings
    }
    by_grid = {key: f"grid.{key}" for key in sweep.axes}
    by_search = {key: f"search.parameters.{key}" for key in sweep.search.parameters}
    for one, other in itertools.combinations([by_variants, by_search, by_grid], 2):
        for key in sorted(one.keys() & other.keys()):
            raise InputError(f"{place}: {one[key]}: is also set by {other[key]}. Keep one of the two.")


def refuse_what_cannot_run(sweep: Sweep, values: ValueReader, place: str) -> None:
    _refuse_conditions_that_never_hold(sweep, values)
    if sweep.search and split_of(sweep.metric) != "val":
        raise InputError(
            f"{place}: metric: a search is judged on validation, not by {sweep.metric}. Use a val/ metric."
        )
    if sweep.search and sweep.metric == "val/kappa":
        raise InputError(f"{place}: metric: val/kappa can't steer a search. Use val/balanced_accuracy.")

    for condition in [*sweep.exclude, *(override.when for override in sweep.overrides)]:
        for key in sorted(condition.keys() & sweep.search.parameters.keys()):
            problem = "is searched, so `overrides` and `exclude` can't test it. Put it under `grid` instead."
            raise InputError(f"{place}: {key}: {problem}")

    sizes = {key: len(axis) for key, axis in sweep.axes.items()}
    folds, picked = sweep.values_of("split.folds"), sweep.values_of(FOLD)
    if picked and not folds:
        raise InputError(f"{place}: {FOLD}: picks one of the folds, and there are none. Set split.folds too.")
    if any(folds) and not picked:
        sizes["folds"] = max(int(str(count)) for count in folds)
    if sweep.search:
        sizes["candidates and seeds"] = sweep.search.settings.trials + len(sweep.seeds) - 1
    else:
        sizes["seeds"] = len(sweep.seeds)
    if (runs := math.prod(sizes.values())) > MAX_RUNS:
        product = " × ".join(f"{size:,} {key}" for key, size in sizes.items())
        raise InputError(
            f"{place}: grid: makes {runs:,} runs ({product}), over the limit of {MAX_RUNS:,}. Shorten an axis."
        )


def _refuse_conditions_that_never_hold(sweep: Sweep, values: ValueReader) -> None:
    """A misspelt dataset under `when` or `exclude` would otherwise do nothing, silently."""
    for key, value, node in values.tested:
        if not (values.is_name(key, node.text()) or (key, value) in sweep.origins or node.path().exists()):
            used = [origin.text() for (other, _), origin in sweep.origins.items() if other == key]
            choices = [*used, *values.names_for(key)] or [str(values.known[key].default)]
            raise node.error(
                f"'{node.text()}' is no name or path that this sweep knows. {suggest(node.text(), choices)}"
            )
