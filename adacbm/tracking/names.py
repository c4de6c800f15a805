"""What things are called in W&B."""

import re
from pathlib import Path

from adacbm.files import digest
from adacbm.runs.store import RunStore

FINAL, CANDIDATE, SUMMARY = "train", "search", "summary"
"""Job types."""
SUPERSEDED = "superseded"
ABANDONED = ("pruned", "diverged", "failed")
BEST = "best"
MAX_SLUG = 50  # Two of them fit in an artifact's name.


def wandb_folder(store: RunStore) -> Path:
    return store.out / "wandb"


def key_prefix(sweep: str) -> str:
    """Tells the runs that we made for a sweep from any others."""
    return digest(sweep)[:8]


def run_key(sweep: str, *content: object) -> str:
    """A W&B run has one group and its history only grows, so each sweep and each attempt needs its own."""
    return key_prefix(sweep) + digest(content)[:12]


def index_collection(sweep: str) -> str:
    return _slug(sweep)


def checkpoint_collection(sweep: str, dataset: str) -> str:
    """An alias names one version in a collection, so each dataset has its own."""
    return f"{_slug(sweep)}.{_slug(dataset)}"


def run_alias(run_id: str) -> str:
    return f"run-{run_id}"


def _slug(text: str) -> str:
    slug = re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:MAX_SLUG]
    return slug if slug == text else f"{slug}-{digest(text)[:6]}".lstrip("-")
