"""A user's own dataset, as a sweep file describes it under `datasets:`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class OwnDataset:
    path: str
    """Of a manifest, a folder or a features file; or a built-in dataset's name."""
    classes: Mapping[str, str | None] = field(default_factory=dict)
    """What each label becomes. None drops its images."""
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By role. A role that is left out is found by its usual names; one with no column is not used."""
    images: Path | None = None
    attributes: tuple[str, ...] = ()
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    skip_bad: bool = False
    grades: tuple[str, ...] = ()
    """The classes in order, as `classes` leaves them."""
