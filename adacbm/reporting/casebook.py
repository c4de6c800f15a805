"""The casebook: one page with every image and number in it, on which a reader can tick concepts off."""

from collections.abc import Sequence
from pathlib import Path

from adacbm.evaluation.explanation import Explanation, marked
from adacbm.evaluation.meaning import agreement_text
from adacbm.reporting.pages import data_url, write_page

FORMAT = 1


def write_casebook(explanations: Sequence[Explanation], path: Path, top: int) -> None:
    """The explanations are of one model."""
    classes, concepts = list(explanations[0].bias.index), explanations[0].concepts
    book = {
        "format": FORMAT,
        "top": top,
        "classes": classes,
        "bias": explanations[0].bias.tolist(),
        "phrases": concepts["concept"].tolist(),
        "labels": [classes.index(name) for name in concepts["class"]],
        "marked": [*map(marked, concepts.to_dict("records"))],
        "owners": [classes.index(name) for name in concepts["selected_for"]],
        "usual": concepts["usual"].tolist(),
        "agreements": [*map(agreement_text, concepts["agreement_within_class"])],
        "cases": [_case(case) for case in explanations],
    }
    write_page(path, "casebook.html", book=book, first=explanations[0])


def _case(case: Explanation) -> dict[str, object]:
    return {
        "image": case.image,
        "picture": data_url(case.picture.thumbnail(), quality=92),
        "contributions": case.concepts["contribution"].round(7).tolist(),
        "cosines": case.concepts["cosine"].round(5).tolist(),
        "excluded": case.concepts["excluded"].tolist(),
    }
