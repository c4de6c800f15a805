"""A sweep's studies on disk, in Optuna's journal format, which optuna-dashboard opens."""

import json
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

from adacbm.files import shown, write
from adacbm.terminal import warn


def open_journal(path: Path) -> JournalStorage:
    """Only the holder of the sweep's lock may call this, as it clears what a killed launch left."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale_lock in path.parent.glob(f"{path.name}.lock*"):
        stale_lock.unlink()
    if path.exists():
        _keep_readable_start(path)
    # The default lock is a symbolic link, which Windows and many network drives refuse.
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def _keep_readable_start(path: Path) -> None:
    """A torn last line would spoil the next one. What is cut is proposed again, and found in the run store."""
    lines = path.read_bytes().splitlines(keepends=True)
    readable = next((number for number, line in enumerate(lines) if not _is_whole(line)), len(lines))
    if readable < len(lines) - 1:
        write(path.with_suffix(".damaged"), b"".join(lines))
        warn(f"{shown(path)}: is damaged at line {readable + 1}, so its studies go on from there.")
    if readable < len(lines):
        write(path, b"".join(lines[:readable]))


def _is_whole(line: bytes) -> bool:
    try:
        return line.endswith(b"\n") and isinstance(json.loads(line), dict)
    except ValueError:
        return False
