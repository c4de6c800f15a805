"""About how long a run takes. It orders trials, splits them and weighs the progress bar, so only ratios matter."""

import math

from adacbm.sections import AdapterSettings, TrainSettings
from adacbm.sweep.cells import PlannedCell

# Seconds on one core, with embeddings of 768 dimensions.
_RUN = 0.05
_STEP = 3e-4
_IMAGE_THROUGH_A_LAYER = 3e-5
_IMAGE_THROUGH_THE_ENCODER = 1.5
_CONCEPTS = 20  # A text layer costs each step about what this many images cost an image layer.


def cost(cell: PlannedCell) -> float:
    """Of one of its runs."""
    config, images = cell.config, len(cell.materials.data.parts["train"])
    train, adapter = config[TrainSettings], config[AdapterSettings]
    steps = math.ceil(images / train.batch_size)
    layers = adapter.layers if "adapter.layers" in config.values else 0
    rows = {"image": images, "text": _CONCEPTS * steps, "both": images + _CONCEPTS * steps, "none": 0}
    epoch = steps * _STEP + layers * rows[adapter.position] * _IMAGE_THROUGH_A_LAYER
    if config.model.reads_images:
        epoch += images * _IMAGE_THROUGH_THE_ENCODER
    return _RUN + train.epochs * epoch
