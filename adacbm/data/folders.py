"""A folder of images, laid out as `[split/]class/image`."""

import unicodedata
from pathlib import Path

from adacbm.data.dataset import Dataset, Example, split_called
from adacbm.data.digests import file_digests
from adacbm.data.images import images_in, images_under
from adacbm.errors import InputError, counted, some_of
from adacbm.files import shown

_LAYOUT = "Lay the images out as class/image, or as train/class/image and test/class/image."


def read_folder(folder: Path) -> Dataset:
    found = images_under(folder)
    tops = sorted({name.partition("/")[0] for name in found if "/" in name})
    has_splits = any(split_called(top) for top in tops)
    if has_splits and (strays := [top for top in tops if not split_called(top)]):
        raise InputError(f"{shown(folder)}: has folders that are no split: {some_of(strays)}. {_LAYOUT}")

    class_depth = int(has_splits)
    names = [name for name in found if name.count("/") > class_depth]
    if not names:
        raise InputError(f"{shown(folder)}: has no images in class folders. {_LAYOUT}")
    examples = [
        Example(
            id=name,
            digest=digest,
            label=unicodedata.normalize("NFC", name.split("/")[class_depth]).strip(),
            split=split_called(name.partition("/")[0]),
        )
        for name, digest in zip(names, file_digests(folder, names), strict=True)
    ]
    loose = [name for name in found if name.count("/") <= class_depth]
    note = f"passed over {counted(len(loose), 'image')} in no class folder: {some_of(loose)}."
    return Dataset(folder.name, examples, images_in(folder), notes=(note,) if loose else (), path=folder)
