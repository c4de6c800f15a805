"""From a checkpoint back to the model that was trained."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from adacbm.concepts.candidates import ConceptSet
from adacbm.config import RunConfig, known_settings
from adacbm.encoders.matching import MatchingEncoder
from adacbm.encoders.sources import PREPROCESSING_VERSION
from adacbm.errors import InputError
from adacbm.files import shown
from adacbm.models.adacbm import AdaCBM
from adacbm.models.checkpoint import ModelDescription, damaged, newer
from adacbm.registry import MODELS
from adacbm.sections import RunSettings
from adacbm.settings import as_text


def restore(file: Path, description: ModelDescription) -> AdaCBM:
    config = _config(file, description)
    weights = safetensors.torch.load(file.read_bytes())
    phrases = len(description.phrases)
    try:
        # Only the shapes count: the stored weights replace all that is built from this.
        blank = np.zeros((phrases, weights["concepts"].shape[1]))
        concepts = ConceptSet((), blank, np.zeros(phrases, np.int64), np.zeros(phrases))
        build = MODELS[config[RunSettings].model].load()
        with torch.random.fork_rng(devices=[]):
            model: AdaCBM = build(config, concepts, len(description.classes))
        model.load_state_dict(weights)
    except (KeyError, IndexError, RuntimeError) as error:
        raise damaged(file, "its weights do not fit its description") from error
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise damaged(file, "some of its weights are not finite")
    return model.eval().requires_grad_(False)


def encoder_of(model: AdaCBM, description: ModelDescription, given: str | None) -> MatchingEncoder:
    phrases = dict(zip(description.phrases, model.concepts.numpy(), strict=True))
    return MatchingEncoder(description.encoder, description.encoder_revision, phrases, given)


def _config(file: Path, description: ModelDescription) -> RunConfig:
    """A setting or a value that this version does not know could change what the weights mean."""
    known = known_settings()
    try:
        settings = {key: known[key].parse(as_text(value)) for key, value in description.settings.items()}
    except (KeyError, ValueError) as error:
        raise newer(file) from error
    if description.preprocessing_version > PREPROCESSING_VERSION:
        raise newer(file)
    if description.preprocessing_version < PREPROCESSING_VERSION:
        raise InputError(
            f"{shown(file)}: was trained by an older adacbm, which read images differently. Train it again."
        )
    return RunConfig.resolve(settings)
