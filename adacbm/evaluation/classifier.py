"""A trained model with its encoder: from images to diagnoses, and to the reasons for them."""

import difflib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from adacbm.concepts.pool_files import trimmed
from adacbm.encoders.beside import encoder_beside
from adacbm.encoders.matching import MatchingEncoder, readable
from adacbm.errors import InputError
from adacbm.evaluation.explanation import Explanation
from adacbm.evaluation.inputs import Inputs, Picture, as_dataset, gather
from adacbm.files import absolute
from adacbm.models.adacbm import AdaCBM
from adacbm.models.checkpoint import ModelDescription, find_checkpoint, read_description
from adacbm.models.restore import encoder_of, restore

_BATCH = 64


class Classifier:
    """`images` is a file, a folder, a manifest or a PIL image, or a list of these.

    `exclude` is a phrase, or several, whose contributions are dropped.
    """

    def __init__(self, model: AdaCBM, description: ModelDescription, encoder: MatchingEncoder) -> None:
        self._model, self._encoder, self._encoder_name = model, encoder, readable(description.encoder)
        self._rows, self._labels = model.mask.nonzero().numpy().T
        self._phrases = np.array(description.phrases, dtype=object)[self._rows]
        self.classes = tuple(description.classes)

    @property
    def concepts(self) -> pd.DataFrame:
        """A row for each concept: its `class`, its phrase (`concept`) and its learned `weight`."""
        classes = [self.classes[label] for label in self._labels]
        weights = self._model.V.numpy()[self._rows, self._labels]
        return pd.DataFrame({"class": classes, "concept": self._phrases, "weight": weights})

    def predict(self, images: Inputs, exclude: str | Iterable[str] = (), top: int = 3) -> pd.DataFrame:
        """A row for each image, in the order given: its prediction, probabilities and `top` concepts."""
        kept, pictures = ~self._excluded(exclude), gather(images)
        own = [np.flatnonzero(kept & (self._labels == label)) for label in range(len(self.classes))]
        rows = []
        for picture, contributions, _ in self._scores(pictures):
            logits = self._bias + [contributions[concepts].sum() for concepts in own]
            label = int(logits.argmax())
            row: dict[str, object] = {"image": picture.name, "prediction": self.classes[label]}
            row |= {f"probability/{name}": p for name, p in zip(self.classes, softmax(logits), strict=True)}
            ranked = own[label][np.argsort(-contributions[own[label]], kind="stable")]
            for rank in range(min(top, max(map(len, own)))):
                exists = rank < len(ranked)
                row[f"concept_{rank + 1}"] = self._phrases[ranked[rank]] if exists else None
                row[f"contribution_{rank + 1}"] = contributions[ranked[rank]] if exists else None
            rows.append(row)
        return pd.DataFrame(rows)

    def explain(self, images: Inputs, exclude: str | Iterable[str] = ()) -> list[Explanation]:
        """One for each image, in the order given."""
        excluded, pictures = self._excluded(exclude), gather(images)
        named, bias = self.concepts[["class", "concept"]], pd.Series(self._bias, self.classes, name="bias")
        return [
            Explanation(picture, named.assign(contribution=scores, cosine=cosines, excluded=excluded), bias)
            for picture, scores, cosines in self._scores(pictures)
        ]

    def __repr__(self) -> str:
        return f"<Classifier of {', '.join(self.classes)}: {len(self._rows)} concepts, {self._encoder_name}>"

    @property
    def _bias(self) -> NDArray[np.float64]:
        return self._model.beta.double().numpy()

    def _scores(self, pictures: list[Picture]) -> Iterator[tuple[Picture, NDArray[Any], NDArray[Any]]]:
        """Each image with each concept's contribution and cosine."""
        embeddings = self._encoder.embed(as_dataset(pictures))
        for start in range(0, len(pictures), _BATCH):
            x = torch.tensor(embeddings[start : start + _BATCH]).float()
            contributions = self._model.contributions(x).numpy()[:, self._rows, self._labels].astype(float)
            cosines = self._model.cosines(x).numpy()[:, self._rows].astype(float)
            yield from zip(pictures[start : start + _BATCH], contributions, cosines, strict=True)

    def _excluded(self, exclude: str | Iterable[str]) -> NDArray[np.bool_]:
        """A phrase that several classes have goes for each."""
        own = [trimmed(phrase).casefold() for phrase in self._phrases]
        phrases = [exclude] if isinstance(exclude, str) else exclude
        asked = {trimmed(phrase).casefold(): phrase for phrase in phrases}
        for plain, phrase in asked.items():
            if plain not in own:
                nearest = difflib.get_close_matches(plain[:200], own, n=1)
                fix = "Copy one from the model card or from an explanation."
                fix = f"Did you mean '{self._phrases[own.index(nearest[0])]}'?" if nearest else fix
                raise InputError(f"exclude: the model has no concept '{phrase}'. {fix}")
        return np.array([phrase in asked for phrase in own])


def load_classifier(
    path: str | os.PathLike[str], encoder: str | os.PathLike[str] | None = None
) -> Classifier:
    """`path` is a pulled folder, a run's folder or a checkpoint. `encoder` is a folder with its encoder.

    The encoder is loaded when the first image needs it.
    """
    file = find_checkpoint(absolute(Path(path)))
    description = read_description(file)
    model = restore(file, description)
    encoder = encoder or encoder_beside(file, description.encoder)
    given = None if encoder is None else os.fspath(encoder)
    return Classifier(model, description, encoder_of(model, description, given))
