"""A features file: an `.npz` of images that are already encoded."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adacbm.data.dataset import BuiltIn, Dataset, Embeddings, Example, split_called
from adacbm.errors import InputError, some_of
from adacbm.files import NPZ_ERRORS, digest, shown

FORMAT = 1
_ARRAYS = ("features", "labels", "encoder", "split", "groups", "ids", "dataset", "format")


def read_features_file(path: Path, builtins: Mapping[str, BuiltIn]) -> Dataset:
    try:
        return _dataset(path.name, _arrays(path), builtins)
    except ValueError as error:
        raise InputError(f"{shown(path)}: {error}") from error


def _arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in _ARRAYS if name in stored}
            names = list(stored)
    except NPZ_ERRORS as error:
        if "allow_pickle" in str(error):
            raise ValueError(
                "holds Python objects, which are never loaded. Save text as np.array(…, dtype=str)."
            ) from error
        raise ValueError(f"is not a whole .npz file ({error}). Copy or write it again.") from error
    if lacking := [name for name in _ARRAYS[:3] if name not in arrays]:
        raise ValueError(f"lacks the array '{lacking[0]}'; it has {some_of(names)}. Add it with np.savez.")
    if str(arrays.get("format", FORMAT)) != str(FORMAT):
        raise ValueError("was written by a newer adacbm. Upgrade adacbm to read it.")
    return arrays


def _dataset(name: str, arrays: dict[str, NDArray[Any]], builtins: Mapping[str, BuiltIn]) -> Dataset:
    features = arrays["features"]
    if features.ndim != 2 or features.dtype.kind != "f" or not features.size:
        raise ValueError(
            f"'features' must be images × dimensions of floats, not {features.shape} of {features.dtype}."
        )
    features = features.astype(np.float16 if features.itemsize == 2 else np.float32, order="C", copy=False)
    if bad_rows := np.flatnonzero(~np.isfinite(features).all(axis=1)).tolist():
        raise ValueError(
            f"'features' is not finite in the rows {some_of(bad_rows)}. Encode those images again."
        )

    def texts(key: str, length: int = len(features)) -> list[str]:
        if key not in arrays:
            return [""] * length
        if arrays[key].size != length:
            raise ValueError(f"'{key}' has {arrays[key].size:,} entries. Give it {length:,}.")
        values = arrays[key].ravel().tolist()
        return [(value.decode() if isinstance(value, bytes) else str(value)).strip() for value in values]

    builtin = builtins.get(texts("dataset", 1)[0].casefold())
    labels, splits = texts("labels"), texts("split")
    if "" in labels:
        raise ValueError(f"'labels' is blank in row {labels.index('')}. Label that row or remove it.")
    if "split" in arrays and (
        unknown := sorted({f"'{split}'" for split in splits if not split_called(split)})
    ):
        raise ValueError(f"'split' holds {some_of(unknown)}. Use train, val and test.")
    class_names = {label: _class_name(label, builtin) for label in set(labels)}

    digests = [digest(row.tobytes()) for row in features]
    examples = [
        Example(id_ or str(row), digests[row], class_names[label], group or None, split_called(split))
        for row, (id_, label, group, split) in enumerate(
            zip(texts("ids"), labels, texts("groups"), splits, strict=True)
        )
    ]
    return Dataset(
        name, examples, Embeddings(texts("encoder", 1)[0], dict(zip(digests, features, strict=True))), builtin
    )


def _class_name(label: str, builtin: BuiltIn | None) -> str:
    if builtin is None:
        return label
    if (name := builtin.class_called(label)) is None:
        classes = ", ".join(builtin.classes)
        raise ValueError(
            f"the label '{label}' is no class of {builtin.name} ({classes}). Correct it, or drop 'dataset'."
        )
    return name
