"""The interface of a selection method: `(candidates, config, seed) -> Selection`, registered in `parts.py`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from adacbm.concepts.candidates import Candidates
from adacbm.config import RunConfig
from adacbm.errors import InputError
from adacbm.registry import SELECTIONS
from adacbm.sections import ConceptSettings


@dataclass(frozen=True)
class Selection:
    """Phrases go by their position among the candidates."""

    chosen: list[int]
    """Class by class, the best first."""
    dropped: Mapping[int, str] = field(default_factory=dict)
    """Why each other phrase was not chosen."""
    notes: tuple[str, ...] = ()


def select(candidates: Candidates, config: RunConfig, seed: int) -> Selection:
    if (name := config[ConceptSettings].selection) not in SELECTIONS:  # As a stored run may name.
        raise InputError(f"concepts.selection: '{name}' comes from a plugin. Pass its file with --plugin.")
    selection: Selection = SELECTIONS[name].load()(candidates, config, seed)
    return selection
