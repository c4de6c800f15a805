"""The phantom as a dataset. An image is drawn only if its embedding is not at hand."""

import pkgutil
from pathlib import Path

from adacbm.data.dataset import BuiltIn, Dataset, Example, Images
from adacbm.data.phantom.specimens import ATTRIBUTES, CLASSES, SEED, VERSION, views
from adacbm.files import digest


def _read(_data_root: Path) -> Dataset:
    by_id = {view.id: view for view in views()}
    examples = [
        Example(
            id=view.id,
            digest=digest(["phantom", VERSION, SEED, view.id]),
            label=view.label,
            group=view.group,
            split=view.split,
            attributes={name: name in view.attributes for name in ATTRIBUTES},
        )
        for view in by_id.values()
    ]
    # Resolved late, as drawing imports scipy, which planning does without.
    images = Images(
        lambda example: pkgutil.resolve_name("adacbm.data.phantom.drawing:draw")(by_id[example.id])
    )
    return Dataset("phantom", examples, images, PHANTOM)


PHANTOM = BuiltIn(
    name="phantom",
    classes=dict.fromkeys(CLASSES, ()),
    credit="synthetic images from adacbm's own generator",
    read=_read,
    synthetic=True,
)
