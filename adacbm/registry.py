"""Parts that a setting chooses by name. Planning knows them without importing their code, or torch."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from adacbm.settings import Section


@dataclass(frozen=True)
class Part:
    target: str
    """Where its code is, as `module:name`."""
    settings: tuple[type[Section], ...] = ()
    """What it reads. A run that chooses this part ignores every other part's settings."""
    version: int = 1
    """Enters the id of each run that uses it. Raise it with any change of a default or of a result."""
    reads_class_names: bool = False
    """Whether it needs their embeddings, which are then made before any trial."""

    def load(self) -> Any:
        return pkgutil.resolve_name(self.target)


class Registry(dict[str, Part]):
    """As a setting's `choices`, it brings the chosen part's settings into the run."""


MODELS = Registry()
SELECTIONS = Registry()
