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
from adacbm.files import NPZ_ERRORS, cache_folder, digest, file_name, write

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
        missing, found = set(keys), {}
        for path in (path for folder in self._searched for path in sorted(folder.glob("*.npz"))):
            if not missing:
                break
            with contextlib.suppress(*NPZ_ERRORS), path.open("rb") as file, np.load(file) as shard:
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
        self.revisions.add(revision)
        unsaved: dict[str, Vector] = {}
        saved_at = time.monotonic()

        def save() -> None:
            nonlocal saved_at
            if unsaved:
                write_shard(self._folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.npz", unsaved, revision)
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
