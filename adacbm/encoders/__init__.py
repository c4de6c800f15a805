"""Frozen CLIP-style encoders and the cache of their embeddings."""
