"""Remakes the SigLIP embeddings of the phantom's images and phrases that ship in the package."""

from pathlib import Path

from adacbm.concepts.pools import open_pool
from adacbm.data.phantom.dataset import PHANTOM
from adacbm.encoders.cache import SHIPPED, folder_name, write_shard
from adacbm.encoders.embedder import Embedder, phrase_key
from adacbm.encoders.sources import find_encoder

source = find_encoder("siglip-b16")
phantom = PHANTOM.read(Path())
embedder = Embedder(source, use_shipped=False)
images = embedder.images(phantom)
phrases = embedder.phrases(
    [*phantom.classes, *(concept.phrase for concept in open_pool("bundled", phantom).concepts)]
)

shard = SHIPPED / folder_name(source) / "phantom.npz"
vectors = images | {phrase_key(phrase): vector for phrase, vector in phrases.items()}
write_shard(shard, dict(sorted(vectors.items())), embedder.revision)
print(f"Wrote {len(vectors):,} embeddings to {shard} ({shard.stat().st_size / 1e6:.1f} MB).")
