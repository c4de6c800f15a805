"""The embedding cache: for each encoder, a folder of shards that are written once and never changed.

So launches can share it without a lock, on a network drive too.
"""

import contextlib
import io
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adacbm.encoders.sources import PREPROCESSING_VERSION, EncoderSource
from adacbm.errors import InputError
from adacbm.files import cache_folder, digest, file_name, shown, write

FORMAT = 1
SECONDS_BETWEEN_SHARDS = 20
SHIPPED = Path(__file__).parent / "shipped"

Vector = NDArray[np.float16]


def folder_name(source: EncoderSource) -> str:
    readable = file_name(source.identity.partition(":")[2].rpartition("/")[2])[:40]
    return f"{readable}-{digest([source.identity, PREPROCESSING_VERSION])[:12]}"


def write_shard(path: Path, vectors: Mapping[str, Vector], revision: str) -> None:
    content = io.BytesIO()
    keys = np.array(list(vectors), dtype=bytes)
    np.savez_compressed(content, format=FORMAT, revision=revision, keys=keys, vectors=list(vectors.values()))
    write(path, content.getvalue())


class EmbeddingCache:
    def __init__(self, source: EncoderSource, use_shipped: bool = True) -> None:
        self._folder = cache_folder() / "embeddings" / folder_name(source)
        self._searched = [SHIPPED / folder_name(source), self._folder] if use_shipped else [self._folder]
        self.revisions: set[str] = set()
        """Of the weights behind every embedding that was read or added."""

    def read(self, keys: Collection[str]) -> dict[str, Vector]:
        """Those of the keys that are there. A damaged shard counts as absent."""
        missing = set(keys)
        found: dict[str, Vector] = {}
        for path in (path for folder in self._searched for path in sorted(folder.glob("*.npz"))):
            if not missing:
                break
            # zipfile and numpy raise nearly anything on a damaged file.
            with contextlib.suppress(Exception), path.open("rb") as file, np.load(file) as shard:
                rows = {
                    key: row for row, key in enumerate(shard["keys"].astype(str).tolist()) if key in missing
                }
                if rows and shard["format"] == FORMAT:
                    vectors = shard["vectors"][list(rows.values())]
                    self.revisions.add(str(shard["revision"]))
                    found.update(zip(rows, vectors, strict=True))
                    missing -= rows.keys()
        return found

    @contextlib.contextmanager
    def adding(self, revision: str) -> Iterator[Callable[[str, Vector], None]]:
        """Yields `add(key, vector)`. What was added is saved as it goes, and whatever ends the block."""
        with self._explaining_write_errors():
            self._folder.mkdir(parents=True, exist_ok=True)
        self.revisions.add(revision)
        unsaved: dict[str, Vector] = {}
        saved_at = time.monotonic()

        def save() -> None:
            nonlocal saved_at
            if unsaved:
                shard = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.npz"
                with self._explaining_write_errors():
                    write_shard(shard, unsaved, revision)
            unsaved.clear()
            saved_at = time.monotonic()

        def add(key: str, vector: Vector) -> None:
            unsaved[key] = vector
            if time.monotonic() - saved_at > SECONDS_BETWEEN_SHARDS:
                save()

        try:
            yield add
        finally:
            save()

    @contextlib.contextmanager
    def _explaining_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"can't be written ({error.strerror}). Set ADACBM_CACHE to a folder with room."
            raise InputError(f"{shown(self._folder)}: {problem}") from error
