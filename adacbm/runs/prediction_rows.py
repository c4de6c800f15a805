"""The rows of `predictions.csv`, for a run's own splits and for external test sets."""

from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from adacbm.data.dataset import Example


def prediction_rows(
    examples: Sequence[Example], split: str, classes: Sequence[str], all_logits: NDArray[Any]
) -> Iterator[dict[str, object]]:
    for example, logits in sorted(zip(examples, all_logits, strict=True), key=lambda pair: pair[0].id):
        yield {
            "id": example.id,
            "group": example.group,
            "split": split,
            "label": example.label,
            "prediction": classes[logits.argmax()],
            **{f"logit/{name}": logit for name, logit in zip(classes, logits, strict=True)},
        }
