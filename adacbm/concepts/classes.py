"""Datasets by their class names alone: generating or reading a pool needs no image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from adacbm.data.catalog import BUILT_IN, OwnDataset, name_or_path, open_dataset
from adacbm.data.dataset import BuiltIn, Dataset, Embeddings, Example, folded
from adacbm.errors import Absent, InputError


def of_classes(name: str, classes: Sequence[str], builtin: BuiltIn | None = None) -> Dataset:
    return Dataset(name, [Example(one, one, one) for one in classes], Embeddings("", {}), builtin)


def of_listed_classes(text: str) -> Dataset:
    classes = sorted({folded(name): name for name in map(str.strip, text.split(",")) if name}.values())
    if len(classes) < 2:
        raise InputError(f"--classes: '{text}' names fewer than two. List them with commas: nevus,melanoma.")
    return of_classes(",".join(classes), classes)


def recognised(name: str, spellings: Sequence[str], respell: bool = True) -> Dataset:
    """As the built-in dataset that has these classes, if one does: it knows their other spellings."""
    for builtin in BUILT_IN.values():
        classes = [builtin.class_called(spelling) or "" for spelling in spellings]
        is_whole = set(classes) == set(builtin.classes) and not any(map(str.isdigit, spellings))
        if classes == list(spellings) or (respell and is_whole):
            return of_classes(builtin.name, classes, builtin)
    return of_classes(name, spellings)


def dataset_or_its_classes(name: str, data_root: Path, own: Mapping[str, OwnDataset]) -> Dataset:
    """A built-in dataset's classes are known before it is downloaded."""
    try:
        return open_dataset(name_or_path(name, own), data_root, own)
    except Absent as absent:
        if name in own or name not in BUILT_IN:
            raise Absent(name, absent.reason) from absent
        return of_classes(BUILT_IN[name].name, list(BUILT_IN[name].classes), BUILT_IN[name])
