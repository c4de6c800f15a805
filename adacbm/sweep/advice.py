"""Warnings before a launch, about what would flatter its results or surprise their reader."""

from collections import Counter
from collections.abc import Iterator, Sequence

from adacbm.data import checks
from adacbm.errors import some_of, suggest
from adacbm.runs.folds import FOLD
from adacbm.sweep.cells import PlannedCell

MOST_OF_TWO_CLASSES = 0.6  # One of two nearly always holds more than half.


def advice(cells: Sequence[PlannedCell], metric: str) -> Iterator[str]:
    for data, of_folds in dict.fromkeys((cell.materials.data, FOLD in cell.place) for cell in cells):
        if leak := checks.leak(data, of_folds):
            yield f"{data.dataset.name}: {leak}"
    yield from _on_imbalance(cells, metric)
    yield from _on_short_pools(cells)
    yield from _on_short_classes(cells)
    yield from _on_unknown_attributes(cells)


def _on_imbalance(cells: Sequence[PlannedCell], metric: str) -> Iterator[str]:
    is_weighted = any(cell.config.values.get("train.class_weights") == "balanced" for cell in cells)
    remedies = [] if is_weighted else ["train.class_weights=balanced"]
    remedies += ["metric=val/balanced_accuracy"] if metric.endswith("/accuracy") else []
    for dataset in dict.fromkeys(cell.materials.data.dataset for cell in cells):
        ((name, count),) = Counter(example.label for example in dataset.examples).most_common(1)
        share = count / len(dataset.examples)
        if remedies and share > (MOST_OF_TWO_CLASSES if len(dataset.classes) == 2 else 0.5):
            yield (
                f"{dataset.name}: '{name}' holds {100 * share:.0f} % of the images, so accuracy can hide "
                f"the other classes. Consider {' and '.join(remedies)}."
            )


def _on_short_pools(cells: Sequence[PlannedCell]) -> Iterator[str]:
    for materials, k in dict.fromkeys(
        (cell.materials, cell.config.values.get("concepts.k")) for cell in cells
    ):
        sizes = Counter(concept.class_name for concept in materials.pool.concepts) if materials.pool else {}
        if short := [
            f"'{name}' has {size}" for name, size in sizes.items() if isinstance(k, int) and size < k
        ]:
            dataset = materials.data.dataset.name
            yield f"{dataset}: a class with fewer than {k} phrases keeps them all: {', '.join(short)}."


def _on_unknown_attributes(cells: Sequence[PlannedCell]) -> Iterator[str]:
    for dataset, pool in dict.fromkeys((cell.materials.data.dataset, cell.materials.pool) for cell in cells):
        named = {concept.attribute for concept in pool.concepts if concept.attribute} if pool else set()
        known = {name for example in dataset.examples for name in example.attributes} if named else set()
        for name in sorted(named - known) if known else ():
            fact = f"no image has the pool's attribute '{name}', so its phrases are not checked against one"
            yield f"{dataset.name}: {fact}. {suggest(name, sorted(known))}"


def _on_short_classes(cells: Sequence[PlannedCell]) -> Iterator[str]:
    for data, shots in dict.fromkeys(
        (cell.materials.data, cell.config.values["split.shots"]) for cell in cells
    ):
        sizes = data.counts()["train"] if isinstance(shots, int) else {}
        if short := [f"'{name}'" for name, size in sizes.items() if size != shots]:
            fact = f"a class with fewer than {shots} training images keeps them all"
            yield f"{data.dataset.name}: {fact}: {some_of(short)}."
