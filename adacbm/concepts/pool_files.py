"""Reading a concept pool: JSON `{class: [phrase, …]}`, or a table with `class` and `concept`."""

import json
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from adacbm.data import spreadsheet
from adacbm.errors import InputError
from adacbm.files import read_text, shown

LIMIT_MB = 20
MAX_PHRASES = 50_000
_CLASS = ("class", "classes", "class name", "label")
_CONCEPT = ("concept", "concepts", "phrase")
_KEEP = {"", "1", "1.0", "true", "yes", "y", "x", "keep"}
_DROP = {"0", "0.0", "false", "no", "n", "drop"}


@dataclass(frozen=True, order=True)
class Concept:
    class_name: str
    phrase: str
    category: str = ""
    length: str = ""
    attribute: str = ""
    """The per-image label that says whether the phrase is true."""


def read_pool_file(path: Path) -> list[Concept]:
    if path.suffix.lower() == ".json":
        concepts = _from_json(path)
    elif path.suffix.lower() in spreadsheet.SUFFIXES:
        concepts = _from_table(path)
    else:
        raise InputError(f"{shown(path)}: is no concept pool. Name a .json, .csv, .tsv or .xlsx file.")
    if len(concepts) > MAX_PHRASES:
        raise InputError(
            f"{shown(path)}: has {len(concepts):,} phrases. Cut it to the limit of {MAX_PHRASES:,}."
        )
    return [concept for concept in concepts if concept.phrase]


def trimmed(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _from_json(path: Path) -> list[Concept]:
    shape = 'Write it as {"class": ["phrase", …], …}.'
    try:
        # As pairs, so that a class that is given twice keeps both of its lists.
        pairs = json.loads(read_text(path, LIMIT_MB), object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise InputError(f"{shown(path)}, line {error.lineno}: is not JSON ({error.msg}). {shape}") from error
    except RecursionError:
        pairs = None
    if not isinstance(pairs, tuple):
        raise InputError(f"{shown(path)}: is not a mapping of classes. {shape}")
    for name, phrases in pairs:
        if not (isinstance(phrases, list) and all(isinstance(phrase, str) for phrase in phrases)):
            raise InputError(f"{shown(path)}: the class '{name}' has no list of phrases. {shape}")
    return [Concept(trimmed(name), trimmed(phrase)) for name, phrases in pairs for phrase in phrases]


def _from_table(path: Path) -> list[Concept]:
    table = spreadsheet.read_spreadsheet(
        path,
        lambda cells: all(spreadsheet.columns_called(cells, names) for names in (_CLASS, _CONCEPT)),
        "the columns 'class' and 'concept'",
    )
    columns = [
        table.column(names) for names in (["keep"], _CLASS, _CONCEPT, ["category"], ["length"], ["attribute"])
    ]
    concepts = []
    for number, cells in table.rows:
        keep, *fields = ("" if column is None else trimmed(cells[column]) for column in columns)
        concept = Concept(*fields)
        if keep.casefold() not in _KEEP | _DROP:
            raise InputError(f"{shown(path)}, row {number}: 'keep' is '{keep}'. Write yes or no.")
        if concept.phrase and not concept.class_name:
            raise InputError(f"{shown(path)}, row {number}: '{concept.phrase}' has no class. Fill it in.")
        if keep.casefold() in _KEEP:
            concepts.append(concept)
    return concepts
