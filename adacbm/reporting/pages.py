"""What our pages share. Each is one file, in which users' text is escaped."""

import base64
import io
from pathlib import Path

import jinja2
from PIL.Image import Image

from adacbm.files import write
from adacbm.reporting import notices

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("adacbm.reporting"), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_page(path: Path, template: str, **values: object) -> None:
    write(path, _TEMPLATES.get_template(template).render(notices=notices, **values))


def data_url(image: Image, quality: int) -> str:
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=quality, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
