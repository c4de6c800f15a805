"""A dataset as planning sees it: what each image is, without its pixels."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

SPLITS = ("train", "val", "test")
_SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    digest: str
    """Of its content. It keys the embedding cache and enters run ids; `id` does neither."""
    label: str
    group: str | None = None
    """The patient, lesion or photo that it comes from. A split keeps a group whole."""
    split: str | None = None
    attributes: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Images:
    open: Callable[[Example], "Image"]


@dataclass(frozen=True)
class Embeddings:
    """Images that come already encoded."""

    encoder: str
    by_digest: Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class BuiltIn:
    """A dataset that we know by name."""

    name: str
    classes: Mapping[str, tuple[str, ...]]
    """Each class's readable name, in order, with the other spellings that mean it."""
    credit: str
    read: Callable[[Path], "Dataset"]
    """Takes the data root. Raises `Absent`."""
    synthetic: bool = False

    def class_called(self, spelling: str) -> str | None:
        wanted = folded(spelling)
        matches = (name for name, others in self.classes.items() if wanted in map(folded, (name, *others)))
        return next(matches, None)


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    examples: Sequence[Example]
    content: Images | Embeddings
    builtin: BuiltIn | None = None
    notes: tuple[str, ...] = ()
    """What the user should hear once, such as files that were passed over."""

    @cached_property
    def classes(self) -> tuple[str, ...]:
        present = {example.label for example in self.examples}
        order = self.builtin.classes if self.builtin else sorted(present)
        return tuple(name for name in order if name in present)


def folded(name: str) -> str:
    """The form in which names are compared: `Basal_Cell` is `basal cell`, but `ER+` is not `ER-`."""
    return " ".join(re.sub(r"(?<=[^\W_])[_-]+(?=[^\W_])", " ", name).casefold().split())


def split_called(spelling: str) -> str | None:
    return _SPLIT_SPELLINGS.get(spelling.strip().casefold())
