"""From what the user calls a dataset to the dataset."""

from pathlib import Path

from adacbm.data.bccd import BCCD
from adacbm.data.dataset import Dataset
from adacbm.data.features_file import read_features_file
from adacbm.data.folders import read_folder
from adacbm.data.phantom.dataset import PHANTOM
from adacbm.errors import Absent, InputError, suggest
from adacbm.files import shown

BUILT_IN = {builtin.name: builtin for builtin in (PHANTOM, BCCD)}


def open_dataset(name: str, data_root: Path) -> Dataset:
    """`name` is a built-in dataset's, or a path."""
    if name in BUILT_IN:
        return BUILT_IN[name].read(data_root)
    path = Path(name)
    if not path.exists():
        raise Absent(name, f"is no file, folder or built-in dataset. {suggest(path.name, BUILT_IN)}")
    try:
        if path.is_dir():
            return read_folder(path)
    except OSError as error:
        raise InputError(
            f"{shown(Path(error.filename))}: can't be read ({error.strerror}). Check its permissions."
        ) from error
    if path.suffix.lower() == ".npz":
        return read_features_file(path, BUILT_IN)
    raise InputError(f"{shown(path)}: is no dataset. Name a folder of images or an .npz features file.")
