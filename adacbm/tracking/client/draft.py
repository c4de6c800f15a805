"""A W&B run while it is being written."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import wandb

from adacbm.tracking.client.group import WHOLE


class Draft:
    def __init__(self, run: wandb.Run) -> None:
        self.run = run
        self.folder = Path(run.settings.sync_dir)
        self._epoch = 0
        self._artifacts: list[wandb.Artifact] = []
        vars(run)["log_artifact"] = self._log_without_paths  # The client calls it too, for each table.

    def log_epochs(self, rows: Iterable[Mapping[str, float]]) -> None:
        """Passes over those that it has."""
        if not self._epoch:
            self.run.define_metric("*", step_metric="epoch")
        for row in rows:
            if (epoch := int(row["epoch"])) > self._epoch:
                self.run.log({**row, "epoch": epoch}, step=epoch, commit=True)
                self._epoch = epoch

    def log_media(self, media: dict[str, Any]) -> None:
        # A table is staged here until it is sent. So it stays with its offline run, and goes with it.
        os.environ["WANDB_DATA_DIR"] = str(self.folder)
        self.run.log(media)

    def log_artifact(self, artifact: wandb.Artifact, files: Iterable[Path], aliases: list[str]) -> None:
        for path in files:
            artifact.add_file(str(self._kept(path, artifact.name)), policy="immutable", skip_cache=True)
        self._artifacts.append(self.run.log_artifact(artifact, aliases=aliases))

    def finish_whole(self) -> None:
        if not self.run.offline:
            for artifact in self._artifacts:
                artifact.wait()  # `finish` would not tell of an upload that failed.
        self.run.summary[WHOLE] = True
        self.finish()

    def finish(self, exit_code: int = 0) -> None:
        self.run.finish(exit_code)
        if not self.run.offline:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _kept(self, path: Path, collection: str) -> Path:
        """A run only points at its files. A hard link takes no room, and outlives the store's own name."""
        kept = self.folder / "artifacts" / collection / path.name
        kept.parent.mkdir(parents=True, exist_ok=True)
        try:
            kept.hardlink_to(path)
        except OSError:
            shutil.copyfile(path, kept)
        return kept

    def _log_without_paths(self, artifact: wandb.Artifact, **options: Any) -> wandb.Artifact:
        """The client uploads each file's local path with the manifest, so it gets a relative one.

        Online it starts at the worker's scratch folder, and offline at the folder that holds the store.
        """
        start = Path(*self.folder.parts[-3 if self.run.offline else -2 :])
        for entry in artifact.manifest.entries.values():
            if entry.local_path:
                entry.local_path = str(
                    start / Path(entry.local_path).resolve().relative_to(self.folder.resolve())
                )
        return wandb.Run.log_artifact(self.run, artifact, **options)
