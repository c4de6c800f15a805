"""Which columns of a manifest hold the image, the label, the split and the group."""

from pathlib import Path

from adacbm.data.own import OwnDataset
from adacbm.data.spreadsheet import Spreadsheet, columns_called, read_spreadsheet
from adacbm.errors import InputError, suggest
from adacbm.files import shown

NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
NO_GROUP = NO_VALUE | {"unknown", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
"""These can be labels, but are nobody's id."""

_GROUPS = ("group", "patient", "subject", "participant", "lesion", "case")
USUAL_NAMES = {
    "image": (
        ("path", "file path", "image path", "img path"),
        ("image", "images", "img", "file", "file name", "image name", "image file", "image file name"),
        ("image id", "img id", "isic id", "image index", "id code"),
        ("id",),
    ),
    "label": (
        ("label", "labels", "class", "class name", "diagnosis", "dx", "target"),
        ("class id", "label id", "finding", "category", "level", "grade"),
    ),
    "split": (("split", "set", "subset", "partition"),),
    "group": ((*_GROUPS, *(f"{name} {suffix}" for name in _GROUPS for suffix in ("id", "no", "number"))),),
}
"""For each role, in tiers. A later tier counts only if no column has a name from an earlier one."""


def read_table(own: OwnDataset) -> Spreadsheet:
    images, labels = (own.columns.get(role) or sum(USUAL_NAMES[role], ()) for role in ("image", "label"))

    def is_header(cells: list[str]) -> bool:
        may_be_one_hot = sum(map(bool, cells)) > 2
        return bool(columns_called(cells, images) and (columns_called(cells, labels) or may_be_one_hot))

    image, label = (own.columns.get(role, (role,))[0] for role in ("image", "label"))
    expected = (
        f"the columns '{image}' and '{label}' (or those that `image:` and `label:` name under `datasets:`)"
    )
    return read_spreadsheet(Path(own.path), is_header, expected)


def columns_for(role: str, table: Spreadsheet, own: OwnDataset) -> list[int]:
    if role in own.columns:
        return [named_column(table, name) for name in own.columns[role]]
    named = [*(name for names in own.columns.values() for name in names), *own.attributes]
    taken = columns_called(table.header, named)
    for names in USUAL_NAMES[role]:
        found = [column for column in columns_called(table.header, names) if column not in taken]
        if len({tuple(cells[column] for _, cells in table.rows) for column in found}) > 1:
            first, second = (table.header[column] for column in found[:2])
            raise InputError(
                f"{shown(table.path)}: the columns '{first}' and '{second}' could each be the {role}. "
                f"Rename one, or name it under `datasets:` in a sweep file, as in `{role}: {first}`."
            )
        if found:
            return found[:1]
    return []


def named_column(table: Spreadsheet, name: str) -> int:
    if table.header.count(name) == 1:
        return table.header.index(name)
    if (column := table.column([name])) is None:
        raise InputError(
            f"{shown(table.path)}: has no column '{name}'. {suggest(name, filter(None, table.header))}"
        )
    return column
