"""A sweep's offline runs. One that is outdated, cut short or online by now must go, or `wandb sync` would send it."""

import shutil
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from adacbm.runs.store import RunStore
from adacbm.tracking.names import key_prefix, wandb_folder


class OfflineCopies:
    def __init__(self, store: RunStore, sweep: str) -> None:
        self._by_key: dict[str, list[Path]] = defaultdict(list)
        for folder in wandb_folder(store).glob(f"offline-run-*-{key_prefix(sweep)}*"):
            self.add(folder)

    def add(self, folder: Path) -> None:
        self._by_key[folder.name.rpartition("-")[2]].append(folder)

    def remove(self, key: str) -> None:
        for folder in self._by_key.pop(key, []):
            shutil.rmtree(folder, ignore_errors=True)

    def keep_only(self, keys: Collection[str]) -> None:
        for key in [key for key in self._by_key if key not in keys]:
            self.remove(key)
