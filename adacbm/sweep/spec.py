"""A sweep as the user asked for it, and the cells that it expands to."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from adacbm.concepts.llm import Llm
from adacbm.config import RunConfig
from adacbm.data.catalog import OwnDataset
from adacbm.runs.folds import FOLD
from adacbm.runs.plan_record import TableSpec, WandbSettings
from adacbm.sections import SplitSettings
from adacbm.settings import Section, Value, setting
from adacbm.sweep.nodes import Node
from adacbm.sweep.search.space import Search

VARIANT = "variant"
MAX_RUNS = 100_000

Settings: TypeAlias = dict[str, Value]
Condition: TypeAlias = dict[str, list[Value]]
"""Holds when every key has one of its values."""


@dataclass(frozen=True)
class Resources(Section):
    """For each trial."""

    prefix = "resources."
    cpu: int = setting(1, minimum=1)
    gpu: float | str = setting("auto", float, choices=("auto",), minimum=0, maximum=1)
    stack: bool | str = setting("auto", bool, choices=("auto",))
    """Whether a cell's seeds train as one stacked model. `auto` is on a GPU only."""
    graphs: bool = setting(False)
    """Whether steps are replayed as CUDA graphs."""


@dataclass(frozen=True)
class Override:
    when: Condition
    set: Settings


@dataclass
class Sweep:
    name: str
    base: Settings = field(default_factory=dict)
    overrides: list[Override] = field(default_factory=list)
    axes: dict[str, list[Value]] = field(default_factory=dict)
    """The grid, then `variant` with the names of the variants. `split.folds` adds `split.fold` to a cell's."""
    variants: dict[str, Settings] = field(default_factory=dict)
    command_line: dict[str, list[Value]] = field(default_factory=dict)
    exclude: list[Condition] = field(default_factory=list)
    optional: set[str] = field(default_factory=set)
    seeds: list[int] = field(default_factory=lambda: list(range(5)))
    metric: str = "val/accuracy"
    resources: Resources = field(default_factory=Resources)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    tables: list[TableSpec] = field(default_factory=list)
    datasets: dict[str, OwnDataset] = field(default_factory=dict)
    llms: dict[str, Llm] = field(default_factory=dict)
    search: Search = field(default_factory=Search)
    origins: dict[tuple[str, Value], Node] = field(default_factory=dict)
    """Where each dataset, pool and encoder was named."""

    def cells(self) -> Iterator[tuple[Settings, Settings]]:
        """Each cell's place on the axes, and what the sweep sets for it."""
        for values in itertools.product(*self.axes.values()):
            place = dict(zip(self.axes, values, strict=True))
            given = self._given(place)
            folds = range(0 if FOLD in given else SplitSettings.read(given).folds)
            in_folds = [(one, self._given(one)) for one in (place | {FOLD: fold} for fold in folds)]
            for cell in in_folds or [(place, given)]:
                if not any(_holds(condition, cell[1]) for condition in self.exclude):
                    yield cell

    def values_of(self, key: str) -> list[Value]:
        """Each that any part of the sweep gives it."""
        sources = [self.base, *self.variants.values(), *(override.set for override in self.overrides)]
        in_file = [*self.axes.get(key, []), *(source[key] for source in sources if key in source)]
        return self.command_line.get(key, in_file)

    def _given(self, place: Settings) -> Settings:
        fixed = {key: values[0] for key, values in self.command_line.items() if key not in self.axes}
        above_overrides = self.variants.get(str(place.get(VARIANT)), {}) | place | fixed
        given = dict(self.base)
        for override in self.overrides:
            if _holds(override.when, given | above_overrides):
                given |= override.set
        return given | above_overrides


def _holds(condition: Condition, given: Mapping[str, Value]) -> bool:
    values = {**RunConfig.resolve(given).values, **given}
    return all(values.get(key) in accepted for key, accepted in condition.items())
