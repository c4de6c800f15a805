"""The pairs of a concept and a class in which it has a say. In AdaCBM a concept has one; in LaBo, all."""

import difflib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from adacbm.concepts.pool_files import trimmed
from adacbm.errors import InputError
from adacbm.evaluation.meaning import agreements_of
from adacbm.models.base import ConceptModel
from adacbm.models.checkpoint import ModelDescription


class Links:
    def __init__(self, model: ConceptModel, description: ModelDescription) -> None:
        self.model = model
        self._rows, self.labels = model.links().nonzero().numpy().T
        self.phrases = np.array(description.phrases, dtype=object)[self._rows]
        classes, head = np.array(description.classes, dtype=object), model.head()
        weights = head.weights.double().numpy()[self._rows, self.labels]
        mean_responses = np.array(description.by_concept.get("mean_response", 0), dtype=float)
        self.table = pd.DataFrame(
            {
                "class": classes[self.labels],
                "concept": self.phrases,
                "selected_for": classes[model.mask.argmax(dim=1).numpy()][self._rows],
                "weight": weights,
                "usual": weights * (mean_responses + head.offsets.numpy())[self._rows],
                "agreement_within_class": np.array(agreements_of(description), dtype=float)[self._rows],
            }
        )

    def contributions(self, x: torch.Tensor) -> NDArray[Any]:
        """Images × links, as are the cosines."""
        return self.model.contributions(x).numpy()[:, self._rows, self.labels].astype(float)

    def cosines(self, x: torch.Tensor) -> NDArray[Any]:
        return self.model.cosines(x).numpy()[:, self._rows].astype(float)

    def named_by(self, exclude: Iterable[str]) -> NDArray[np.bool_]:
        """A phrase that several classes have goes for each."""
        own = [trimmed(phrase).casefold() for phrase in self.phrases]
        asked = {trimmed(phrase).casefold(): phrase for phrase in exclude}
        for plain, phrase in asked.items():
            if plain not in own:
                nearest = difflib.get_close_matches(plain[:200], set(own), n=1)
                fix = "Copy one from the model card or from an explanation."
                fix = f"Did you mean '{self.phrases[own.index(nearest[0])]}'?" if nearest else fix
                raise InputError(f"exclude: the model has no concept '{phrase}'. {fix}")
        return np.array([phrase in asked for phrase in own], dtype=bool)
