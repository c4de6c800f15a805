"""The encoder that a model was trained with: finding it, and refusing any other."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adacbm.data.dataset import Dataset, Embeddings
from adacbm.encoders.beside import marked_as
from adacbm.encoders.embedder import Embedder
from adacbm.encoders.sources import SHORT_NAMES, EncoderSource, TrainedWeights, find_encoder, is_encoder_name
from adacbm.errors import Absent, InputError
from adacbm.files import absolute, shown
from adacbm.terminal import warn

PHRASES_PROBED = 3
MAX_RELATIVE_ERROR = 0.02
"""Room for a GPU's half precision."""


def is_same_embedding(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    allowed = MAX_RELATIVE_ERROR * np.linalg.norm(exact := expected.astype(np.float64))
    return found.shape == exact.shape and bool(np.linalg.norm(found - exact) <= allowed)


def readable(identity: str) -> str:
    if identity.startswith("folder:"):
        return f"a local folder ({identity[:19]})"
    return next((name for name, resolved in SHORT_NAMES.items() if resolved == identity), identity)


class MatchingEncoder:
    def __init__(
        self,
        identity: str,
        revision: str,
        width: int,
        phrases: Mapping[str, NDArray[Any]],
        given: str | None = None,
        trained: TrainedWeights | None = None,
    ) -> None:
        """`given` is where the user says that it is. The rest is what a checkpoint holds."""
        self._identity, self._revision, self._width, self._phrases = identity, revision, width, phrases
        self._given = given if given is None or is_encoder_name(given) else str(absolute(given))
        self._trained, self._warned = trained, False

    @cached_property
    def _source(self) -> EncoderSource:
        was_folder = self._identity.startswith("folder:")
        if self._given is None and was_folder:
            raise InputError(
                f"encoder: this model was trained with {readable(self._identity)}, and holds no path. "
                "Name that folder with --encoder."
            )
        source = find_encoder(self._given or readable(self._identity))
        if source.identity == self._identity:
            return source
        if was_folder or not source.is_folder:
            raise self._another(source, "its files differ" if source.is_folder else "its name differs")
        return source

    def embed(self, dataset: Dataset) -> NDArray[np.float16]:
        """A row for each example."""
        if isinstance(dataset.content, Embeddings):
            return self._as_stored(dataset, dataset.content)
        try:
            by_digest = self._embedder.images(dataset)
        except Absent as absent:
            fix = "`adacbm pull --with-encoder` makes a folder that needs no network."
            raise Absent(absent.name, f"{absent.reason} {fix}") from absent
        embeddings = np.stack([by_digest[example.digest] for example in dataset.examples])
        if embeddings.shape[1] != self._width:
            raise self._another(self._source, "its embeddings have another size")
        self._check_revision(self._embedder.revision)
        return embeddings

    def save(self, folder: Path) -> None:
        from adacbm.encoders.saving import save_encoder

        self._check_phrases()
        self._check_revision(save_encoder(self._source, folder))

    def _as_stored(self, dataset: Dataset, content: Embeddings) -> NDArray[np.float16]:
        embeddings = np.stack([content.by_digest[example.digest] for example in dataset.examples])
        if self._trained:
            cause = "holds a frozen encoder's embeddings, and this model trained its encoder"
        elif embeddings.shape[1] != self._width:
            cause = f"its features have {embeddings.shape[1]} dimensions, and the model's {self._width}"
        else:
            return embeddings
        raise InputError(f"{dataset.name}: {cause}. Name the images themselves.")

    def _check_revision(self, revision: str) -> None:
        """Only a warning, as a new commit on the hub often changes no weight."""
        is_known = set(revision.split(", ")) <= set(self._revision.split(", "))
        if not (is_known or self._warned or self._source.is_folder):
            self._warned = True
            warn(
                f"this model was trained with revision {self._revision} of {self._source.name}, and this "
                f"machine has {revision}. If the weights differ, so do the predictions."
            )

    def _check_phrases(self) -> None:
        """A folder that stands in for a hub's model must embed the model's phrases as that did."""
        if self._source.identity == self._identity:
            return
        folder = Path(self._source.name)
        if not (self._phrases or self._trained or marked_as(folder) == self._identity):
            warn(
                f"this model has no concepts by which to check that {shown(folder)} holds "
                f"{readable(self._identity)}. If it holds other weights, the predictions are wrong."
            )
        for phrase, vector in self._unchecked.phrases(list(self._phrases)[:PHRASES_PROBED]).items():
            if not is_same_embedding(vector, self._phrases[phrase]):
                raise self._another(self._source, "it embeds the model's phrases differently")

    @cached_property
    def _unchecked(self) -> Embedder:
        return Embedder(self._source.with_weights(self._trained) if self._trained else self._source)

    @cached_property
    def _embedder(self) -> Embedder:
        self._check_phrases()
        return self._unchecked

    def _another(self, source: EncoderSource, evidence: str) -> InputError:
        return InputError(
            f"{source.name}: is not the encoder that this model was trained with, as {evidence}. "
            f"That was {readable(self._identity)}. Name it with --encoder."
        )
