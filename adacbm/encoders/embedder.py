"""Embeddings of images and phrases. The encoder is loaded only for those that the cache lacks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from adacbm.data.dataset import Dataset, Embeddings
from adacbm.encoders.cache import EmbeddingCache, Vector
from adacbm.encoders.sources import EncoderSource
from adacbm.errors import Absent, InputError, counted, some_of
from adacbm.files import digest
from adacbm.terminal import progress, say, warn

if TYPE_CHECKING:
    from adacbm.encoders.batches import BatchEncoder

MAX_FILES_NAMED = 1000


def phrase_key(phrase: str) -> str:
    return digest(["phrase", phrase])


class Embedder:
    def __init__(self, source: EncoderSource, use_shipped: bool = True) -> None:
        self._source = source
        self._cache = EmbeddingCache(source, use_shipped)
        self._loaded: BatchEncoder | None = None
        self._absent: Absent | None = None

    @property
    def revision(self) -> str:
        """Several, if the hub's model changed while the cache was being filled."""
        return ", ".join(sorted(self._cache.revisions))

    def images(self, dataset: Dataset) -> dict[str, Vector]:
        """By digest. Unreadable files are reported together, once the rest are in the cache."""
        if isinstance(dataset.content, Embeddings):
            return dict(dataset.content.by_digest)
        vectors = self._cache.read({example.digest for example in dataset.examples})
        missing = {example.digest: example for example in dataset.examples if example.digest not in vectors}
        if not missing:
            return vectors

        say(f"Encoding {counted(len(missing), 'image')} of {dataset.name} with {self._source.name}.")
        encoder = self._encoder()
        faults: dict[str, str] = {}
        with progress("Encoding images", len(missing)) as bar, self._cache.adding(encoder.revision) as add:
            for key, vector in zip(
                missing, encoder.images([*missing.values()], dataset.content), strict=True
            ):
                if isinstance(vector, str):
                    faults[key] = vector
                else:
                    vectors[key] = vector
                    add(key, vector)
                bar.advance(1)
        if faults:
            lines = [
                f"\n  {one.id} ({faults[one.digest]})" for one in dataset.examples if one.digest in faults
            ]
            raise InputError(
                f"{dataset.name}: {counted(len(lines), 'image')} can't be read. Repair or remove each; the "
                f"embeddings of the rest are kept.{''.join(lines[:MAX_FILES_NAMED])}"
            )
        return vectors

    def phrases(self, phrases: Sequence[str]) -> dict[str, Vector]:
        """By phrase."""
        keys = {phrase: phrase_key(phrase) for phrase in phrases}
        vectors = self._cache.read(keys.values())
        if missing := [phrase for phrase, key in keys.items() if key not in vectors]:
            say(f"Encoding {counted(len(missing), 'phrase')} with {self._source.name}.")
            encoder = self._encoder()
            if too_long := [f"'{phrase[:60]}…'" for phrase in missing if encoder.truncates(phrase)]:
                count = counted(len(too_long), "phrase")
                warn(
                    f"{self._source.name} reads only the start of {count}: {some_of(too_long)}. Shorten each."
                )
            with (
                progress("Encoding phrases", len(missing)) as bar,
                self._cache.adding(encoder.revision) as add,
            ):
                for phrase, vector in zip(missing, encoder.phrases(missing), strict=True):
                    vectors[keys[phrase]] = vector
                    add(keys[phrase], vector)
                    bar.advance(1)
        return {phrase: vectors[key] for phrase, key in keys.items()}

    def has_all(self, dataset: Dataset, phrases: Sequence[str]) -> bool:
        """Whether the cache alone would do."""
        images = [] if isinstance(dataset.content, Embeddings) else [one.digest for one in dataset.examples]
        keys = {*images, *map(phrase_key, phrases)}
        return len(self._cache.read(keys)) == len(keys)

    def unload(self) -> None:
        if self._loaded:
            self._loaded.close()
        self._loaded = None

    def _encoder(self) -> "BatchEncoder":
        from adacbm.encoders.batches import BatchEncoder

        if self._absent:
            raise self._absent
        try:
            self._loaded = self._loaded or BatchEncoder(self._source)
        except Absent as absent:
            self._absent = absent
            raise
        return self._loaded
