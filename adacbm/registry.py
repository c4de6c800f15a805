"""Parts that a setting chooses by name. Planning knows them without importing their code, or torch."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from adacbm.settings import Section, Value


@dataclass(frozen=True)
class Part:
    target: str
    """Where its code is, as `module:name`."""
    settings: tuple[type[Section], ...] = ()
    """What it reads. A run that chooses this part ignores every other part's settings."""
    version: int = 1
    """Enters the id of each run that uses it. Raise it with any change of a default or of a result.

    0 stays out of the id, so that a new setting's default part renames no run.
    """
    defaults: Mapping[str, Value] = field(default_factory=dict)
    """Its own, where they differ from those that its settings declare."""
    reads_class_names: bool = False
    """Of a selection: whether it needs their embeddings, which are then made before any trial."""
    reads_images: bool = False
    """Of a model: whether it trains the encoder, and so can't do with cached embeddings."""

    def load(self) -> Any:
        return pkgutil.resolve_name(self.target)


class Registry(dict[str, Part]):
    """As a setting's `choices`, it brings the chosen part's settings into the run."""


MODELS = Registry()
ADAPTERS = Registry()
LOSSES = Registry()
SELECTIONS = Registry()
