"""BCCD: white blood cells. Its 12,444 files are rotated and shifted copies of 348 photos."""

import re
from pathlib import Path

from adacbm.data.dataset import BuiltIn, Dataset, Example
from adacbm.data.digests import file_digests
from adacbm.data.images import images_in, images_under
from adacbm.errors import Absent
from adacbm.files import shown

_FILE = re.compile(r"(?P<split>TRAIN|TEST)/(?P<label>[A-Z]+)/_(?P<photo>\d+)_[^/]*")


def _read(data_root: Path) -> Dataset:
    folder = data_root / "bccd" / "images"
    matches = [_FILE.fullmatch(name) for name in images_under(folder)] if folder.is_dir() else []
    files = [(match, label) for match in matches if match and (label := BCCD.class_called(match["label"]))]
    if not files:
        raise Absent(
            "bccd", f"no images under {shown(folder)}. Put TRAIN/ and TEST/ there, or set --data-root."
        )
    digests = file_digests(folder, [match.string for match, _ in files])
    examples = [
        Example(
            id=match.string,
            digest=digest,
            label=label,
            group=match.expand(
                r"\g<split>/\g<label>/\g<photo>"
            ),  # Photos are counted within split and class.
            split=match["split"].lower(),
        )
        for (match, label), digest in zip(files, digests, strict=True)
    ]
    return Dataset("bccd", examples, images_in(folder), BCCD)


BCCD = BuiltIn(
    name="bccd",
    classes={"eosinophil": (), "lymphocyte": (), "monocyte": (), "neutrophil": ()},
    credit="BCCD (Shenggan, MIT licence), augmented by Dhruv Parthasarathy",
    read=_read,
)
