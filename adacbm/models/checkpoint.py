"""`model.safetensors`: a trained model that is whole by itself. Writing one needs no torch."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from adacbm.settings import Value

FORMAT = 1
METADATA_KEY = "adacbm"


@dataclass(frozen=True)
class ModelDescription:
    """All that the weights need in order to mean something. It holds no path."""

    settings: dict[str, Value]
    classes: list[str]
    phrases: list[str]
    encoder: str
    encoder_revision: str
    preprocessing_version: int


def checkpoint_bytes(weights: Mapping[str, NDArray[Any]], description: ModelDescription) -> bytes:
    # One key, as safetensors writes several in no fixed order.
    metadata = {METADATA_KEY: json.dumps({"format": FORMAT, **dataclasses.asdict(description)})}
    return safetensors.numpy.save(dict(weights), metadata)
