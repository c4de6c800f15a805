"""Notes on a manifest's unused columns, where one may be what the user meant."""

from collections.abc import Collection, Iterator, Sequence

from adacbm.data.dataset import split_called
from adacbm.data.manifest_columns import NO_VALUE, USUAL_NAMES
from adacbm.data.own import OwnDataset
from adacbm.data.spreadsheet import Spreadsheet, columns_called
from adacbm.errors import some_of

_WHERE = "under `datasets:` in a sweep file"


def doubts(
    table: Spreadsheet, own: OwnDataset, labels: Sequence[int], used: Collection[int]
) -> Iterator[str]:
    texts = []
    for column, name in enumerate(table.header):
        if column in used or not name:
            continue
        values = {cells[column].casefold() for _, cells in table.rows} - NO_VALUE
        if values and all(map(split_called, values)):
            if "split" not in own.columns:
                yield (
                    f"the column '{name}' holds only {some_of(sorted(values))}, but is not used as the split. "
                    f"To use it, call it 'split', or set `split: {name}` {_WHERE}."
                )
        elif len(values) > 1 and any(letter.isalpha() for value in values for letter in value):
            texts.append(name)

    taken = [table.header[column] for column in labels]
    is_guess = len(taken) > 1 or columns_called(taken, USUAL_NAMES["label"][-1])
    if texts and is_guess and "label" not in own.columns:
        yield (
            f"took the labels from {quoted(taken)}, and not from {quoted(texts)}. "
            f"To choose, name the column with `label:` {_WHERE}."
        )


def quoted(names: Sequence[str]) -> str:
    return some_of([f"'{name}'" for name in names])
