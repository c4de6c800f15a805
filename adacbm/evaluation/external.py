"""A labelled dataset that a finished model is tested on: opening it, and matching its classes to the model's."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from adacbm.data.catalog import BUILT_IN, OwnDataset, open_as_typed
from adacbm.data.dataset import Dataset, folded
from adacbm.data.spellings import relabelled
from adacbm.errors import InputError, some_of
from adacbm.models.checkpoint import ModelDescription


def open_external(
    typed: str,
    data_root: Path,
    own: Mapping[str, OwnDataset],
    renames: Sequence[str] = (),
    split: str | None = None,
) -> Dataset:
    """`renames` are `--class OLD=NEW`. `split` keeps one of the splits that the data comes with."""
    classes = dict(map(_rename, renames))
    dataset = relabelled(open_as_typed(typed, data_root, own), classes)
    examples = [example for example in dataset.examples if split in (None, example.split)]
    if not examples:
        raise InputError(
            f"--split: {dataset.name} comes with no {split} split. Leave it out, to use every image."
        )
    return dataclasses.replace(dataset, examples=sorted(examples, key=lambda example: example.id))


def matched(dataset: Dataset, model: ModelDescription) -> Dataset:
    """With each label spelled as the model's class. The codes of a built-in dataset count as its names."""
    classes = model.classes
    builtin = next((one for one in BUILT_IN.values() if set(classes) <= set(one.classes)), dataset.builtin)

    def form(name: str) -> str:
        return folded((builtin and builtin.class_called(name)) or name)

    by_form = {form(name): name for name in classes}
    names = {label: label if label in classes else by_form.get(form(label), "") for label in dataset.classes}
    if unknown := [label for label, name in names.items() if not name]:
        free = next((name for name in classes if name not in names.values()), classes[0])
        raise InputError(
            f"{dataset.name}: has labels that are no class of the model ({some_of(classes, 20)}): "
            f'{some_of(unknown, 20)}. Map each, as in --class "{unknown[0]}={free}", or drop its images with '
            f'--class "{unknown[0]}=null".'
        )
    examples = [dataclasses.replace(example, label=names[example.label]) for example in dataset.examples]
    return dataclasses.replace(dataset, examples=examples)


def _rename(argument: str) -> tuple[str, str | None]:
    old, _, new = (part.strip() for part in argument.rpartition("="))
    if not (old and new):
        raise InputError(
            f"--class: '{argument}' is not OLD=NEW. Write, for example, mel=melanoma, or other=null."
        )
    return old, None if new == "null" else new
