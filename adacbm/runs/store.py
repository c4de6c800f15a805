"""The run store: `runs/<id>/` for each finished run, and `failures/<id>.json` for each that failed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from adacbm.files import read_csv, read_record, scratch_name, write_json

FORMAT = 1


class RunStore:
    def __init__(self, out: Path) -> None:
        self.out = out

    def folder(self, run_id: str) -> Path:
        return self.out / "runs" / run_id

    def sweep_folder(self, name: str) -> Path:
        return self.out / "sweeps" / name

    def is_done(self, run_id: str) -> bool:
        return (self.folder(run_id) / "result.json").is_file()

    def result(self, run_id: str) -> dict[str, Any] | None:
        return read_record(self.folder(run_id) / "result.json", FORMAT) if self.is_done(run_id) else None

    def table(self, run_id: str, name: str) -> list[dict[str, str]]:
        """`history`, `concepts` or `predictions`."""
        return read_csv(self.folder(run_id) / f"{name}.csv")

    def failure(self, run_id: str) -> str | None:
        """Why the last attempt failed."""
        path = self._failure_file(run_id)
        return str(read_record(path, FORMAT)["reason"]) if path.is_file() else None

    def save_failure(self, run_id: str, reason: str) -> None:
        write_json(self._failure_file(run_id), {"format": FORMAT, "reason": reason})

    @contextmanager
    def saving(self, run_id: str) -> Iterator[Path]:
        """Yields a folder to fill, and renames it at the end: a run is there whole, or not at all."""
        final = self.folder(run_id)
        draft, replaced = scratch_name(final), scratch_name(final)
        try:
            draft.mkdir(parents=True)
            yield draft
            if final.exists():
                final.rename(replaced)
            draft.rename(final)
            self._failure_file(run_id).unlink(missing_ok=True)
        finally:
            if replaced.exists() and not final.exists():
                replaced.rename(final)
            shutil.rmtree(draft, ignore_errors=True)
            shutil.rmtree(replaced, ignore_errors=True)

    def _failure_file(self, run_id: str) -> Path:
        return self.out / "failures" / f"{run_id}.json"
