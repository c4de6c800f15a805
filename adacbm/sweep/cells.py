"""A cell once it is planned."""

from dataclasses import dataclass

from adacbm.config import RunConfig
from adacbm.runs.identity import Materials
from adacbm.sections import TrainSettings
from adacbm.sweep.spec import Settings
from adacbm.training.events import Run


@dataclass(frozen=True)
class PlannedCell:
    place: Settings
    """Its value on each axis."""
    given: Settings
    """What the sweep sets, even if the chosen parts ignore it: a search may choose other parts."""
    config: RunConfig
    materials: Materials
    runs: list[Run]
    study: str | None = None
    searched_materials: tuple[Materials, ...] = ()
    """Every combination that its candidates may use, as long as its search goes on."""

    @property
    def is_searching(self) -> bool:
        """Until then its config and its runs are those of its own settings, which the search may better."""
        return bool(self.searched_materials)

    @property
    def all_materials(self) -> tuple[Materials, ...]:
        return self.searched_materials or (self.materials,)

    @property
    def epochs(self) -> int:
        """A model that is solved outright reports one."""
        return self.config[TrainSettings].epochs if "train.epochs" in self.config.values else 1
