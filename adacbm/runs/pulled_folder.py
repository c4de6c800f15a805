"""The folder that `adacbm pull` fills: a checkpoint, its card, and perhaps its encoder."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from adacbm.data import spreadsheet
from adacbm.encoders.beside import ENCODER_FOLDER, mark, marked_as
from adacbm.errors import InputError
from adacbm.files import file_name, scratch_name, shown, write
from adacbm.models.checkpoint import FILE_NAME, read_description

CARD_NAME = "model_card.md"
_DATA_SUFFIXES = (".npz", *spreadsheet.SUFFIXES)


def folders_for(datasets: Iterable[str], to: Path) -> dict[str, Path]:
    """Each gets a subfolder when there are several."""
    names: dict[str, str] = {}
    for dataset in dict.fromkeys(datasets):
        stem = dataset.rpartition(".")[0] if dataset.lower().endswith(_DATA_SUFFIXES) else dataset
        name = file_name(stem)[:60] or "dataset"
        while name.casefold() in (taken.casefold() for taken in names.values()):
            name += "_2"
        names[dataset] = name
    return {dataset: to / name if len(names) > 1 else to for dataset, name in names.items()}


def check_folder(folder: Path, with_encoder: bool) -> None:
    """Refuses one where pulling would overwrite anything but an earlier pull."""
    fix = "Name another folder with --to."
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{shown(folder)}: is a file. {fix}")
    if (folder / FILE_NAME).exists() and not (folder / CARD_NAME).exists():
        raise InputError(f"{shown(folder)}: holds a {FILE_NAME} that no pull wrote. {fix}")
    encoder = folder / ENCODER_FOLDER
    if with_encoder and encoder.exists() and marked_as(encoder) is None:
        raise InputError(f"{shown(encoder)}: exists, and no pull wrote it. {fix}")


def fill_folder(folder: Path, checkpoint: Path, card: str, with_encoder: bool, encoder: str | None) -> None:
    """`encoder` says where to copy it from, if not from the hub. It comes first, as it is likeliest to fail."""
    if with_encoder:
        _add_encoder(folder / ENCODER_FOLDER, checkpoint, encoder)
    write(folder / CARD_NAME, card)
    write(folder / FILE_NAME, checkpoint.read_bytes())


def other_models(to: Path, filled: Iterable[Path]) -> list[Path]:
    """Folders of earlier pulls, which could be taken for this one's."""
    found = {card.parent for card in (*to.glob(CARD_NAME), *to.glob(f"*/{CARD_NAME}"))}
    return sorted(found.difference(filled))


def _add_encoder(folder: Path, checkpoint: Path, given: str | None) -> None:
    from adacbm.models.restore import encoder_of, restore

    description, draft = read_description(checkpoint), scratch_name(folder)
    try:
        encoder_of(restore(checkpoint, description), description, given).save(draft)
        mark(draft, description.encoder)
        if folder.exists():
            shutil.rmtree(folder)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
