"""The casebook: one page with every image and number in it, on which a reader can tick concepts off."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2

from adacbm.evaluation.explanation import Explanation
from adacbm.files import write
from adacbm.reporting import notices

FORMAT = 1
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("adacbm.reporting"), autoescape=True, undefined=jinja2.StrictUndefined
)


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
        "cases": [_case(case) for case in explanations],
    }
    write(path, _TEMPLATES.get_template("casebook.html").render(book=book, notices=notices))


def _case(case: Explanation) -> dict[str, object]:
    jpeg = io.BytesIO()
    case.picture.thumbnail().save(jpeg, "JPEG", quality=92, subsampling=0)
    return {
        "image": case.image,
        "picture": f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}",
        "contributions": case.concepts["contribution"].round(7).tolist(),
        "cosines": case.concepts["cosine"].round(5).tolist(),
        "excluded": case.concepts["excluded"].tolist(),
    }
