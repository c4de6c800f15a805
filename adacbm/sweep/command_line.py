"""`key=value` and `key=a,b` on the command line, which outrank everything in a sweep file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from adacbm.errors import InputError
from adacbm.files import absolute, digest, file_name
from adacbm.runs.plan_record import WandbSettings
from adacbm.sweep.nodes import Content, Node, given_twice
from adacbm.sweep.search.space import SearchSettings
from adacbm.sweep.spec import Resources, Sweep
from adacbm.sweep.values import NAME_OR_PATH, ValueReader, dotted, read_metric, read_seeds, updated

_CHANGE_NO_RESULT = (*Resources.declared(), *WandbSettings.declared())
_PLACE = "command line"


def apply_arguments(sweep: Sweep, arguments: Sequence[str], values: ValueReader) -> None:
    given = dotted(
        _as_node(arguments),
        [*values.known_or_variant, "seeds", "metric", *SearchSettings.declared(), *_CHANGE_NO_RESULT],
    )
    sweep.resources, sweep.wandb = updated(sweep.resources, given), updated(sweep.wandb, given)
    sweep.search.settings = updated(sweep.search.settings, given)
    for key, node in given.items():
        if key in SearchSettings.declared() and not sweep.search:
            raise node.error("is for a search, and this sweep has none. Add `search` to its file.")
    for key, node in given.items():
        sweep.search.parameters.pop(key, None)
        if key == "seeds":
            sweep.seeds = read_seeds(node)
        elif key == "metric":
            sweep.metric = read_metric(node)
        elif key in values.known_or_variant:
            axis = sweep.command_line[key] = values.axis(key, node)
            if key in sweep.axes or len(axis) > 1:
                sweep.axes[key] = axis
            if key in NAME_OR_PATH:
                sweep.optional -= set(axis)


def name_with_arguments(name: str, arguments: Sequence[str], max_length: int) -> str:
    """So that a launch with overrides never overwrites the tables of one with none, or with others."""
    pairs = sorted(_split(argument) for argument in arguments)
    pairs = [(key, text) for key, text in pairs if key not in _CHANGE_NO_RESULT]
    exact = "-".join([name, *(f"{key}={text}" for key, text in pairs)])
    if exact == file_name(exact) and len(exact.encode()) <= max_length:
        return exact
    short = (f"{key}={','.join(Path(part).name for part in text.split(','))}" for key, text in pairs)
    readable = file_name("-".join([name, *short])).encode()[: max_length - 7].decode(errors="ignore")
    return f"{readable}-{digest(exact)[:6]}"


def _split(argument: str) -> tuple[str, str]:
    key, equals, text = argument.partition("=")
    if not (key and equals):
        raise InputError(f"{_PLACE}: '{argument}' is not key=value. Write, for example, train.epochs=30.")
    return key.strip(), text.strip()


def _as_node(arguments: Sequence[str]) -> Node:
    entries: dict[str, Node] = {}
    for key, text in map(_split, arguments):
        content: Content = None if text == "null" else text
        is_path = key in NAME_OR_PATH and os.path.exists(absolute(text))  # noqa: PTH110 (never raises)
        if re.fullmatch(r"\d+,0\d+", text):
            raise InputError(
                f"{_PLACE}: {key}: a comma makes an axis. For one number, write {text.replace(',', '.')}."
            )
        if not is_path and ("," in text or text.startswith("[")):
            parts = text.removeprefix("[").removesuffix("]").split(",")
            content = [Node(part.strip(), key, _PLACE, Path()) for part in parts if part.strip()]
        node = Node(content, key, _PLACE, Path())
        if key in entries:
            raise given_twice(node, entries[key])
        entries[key] = node
    return Node(entries, "", _PLACE, Path())
