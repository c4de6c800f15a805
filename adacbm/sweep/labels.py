"""Short names for paths, so that tables and W&B show none."""

from collections.abc import Iterable
from pathlib import Path


def path_labels(names_and_paths: Iterable[str]) -> dict[str, str]:
    """For each absolute path its file name, with as many folders as it takes to tell it from the others."""
    values = set(names_and_paths)
    labels = {}
    for value in sorted(values):
        if Path(value).is_absolute():
            others = [Path(other).parts for other in values - {value}]
            parts = Path(value).parts
            tails = (parts[-depth:] for depth in range(1, len(parts)))
            unique = next(
                (tail for tail in tails if all(other[-len(tail) :] != tail for other in others)), parts
            )
            labels[value] = Path(*unique).as_posix()
    return labels
