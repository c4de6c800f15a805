"""A cell once it is planned."""

from dataclasses import dataclass

from adacbm.config import RunConfig
from adacbm.runs.identity import Materials
from adacbm.sweep.spec import Settings
from adacbm.training.events import Run


@dataclass(frozen=True)
class PlannedCell:
    place: Settings
    """Its value on each axis."""
    config: RunConfig
    materials: Materials
    runs: list[Run]
