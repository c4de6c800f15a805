"""What a run's files were when it finished, so that damage is noticed without reading them all each time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from adacbm.files import digest, file_digest


def seal(path: Path) -> dict[str, Any]:
    status = path.stat()
    return {"bytes": status.st_size, "sha256": file_digest(path), "mtime_ns": status.st_mtime_ns}


def is_intact(path: Path, sealed: Mapping[str, Any]) -> bool:
    """Only a file that was written or copied since is read."""
    try:
        status = path.stat()
        untouched = status.st_mtime_ns == sealed["mtime_ns"]
        return bool(
            status.st_size == sealed["bytes"] and (untouched or file_digest(path) == sealed["sha256"])
        )
    except (FileNotFoundError, NotADirectoryError):
        return False


def with_own_digest(result: dict[str, Any]) -> dict[str, Any]:
    return result | {"digest": digest(result)}


def matches_own_digest(result: Mapping[str, Any]) -> bool:
    """The public part of a result, as it comes from W&B, has none."""
    rest = {key: value for key, value in result.items() if key != "digest"}
    return "digest" not in result or bool(result["digest"] == digest(rest))
