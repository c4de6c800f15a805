"""Image files as they come, read into plain RGB."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError

from adacbm.data import dicom
from adacbm.data.dataset import Example, Images
from adacbm.data.grey_levels import scaled_by_depth

SUFFIXES = (".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp", *dicom.SUFFIXES)
FORMAT_NAMES = "JPEG, PNG, TIFF, BMP, WebP or DICOM"
_UNREAD_SUFFIX = re.compile(
    r"\.(nii(\.gz)?|nrrd|mh[ad]|svs|ndpi|mrxs|czi|nd2|lif|hei[cf]|avif|gif|jp2|j2k|jxl|p[bgnp]m"
    r"|tga|psd|dng|cr[23]|nef|arw|raw)$"
)
MAX_MEGAPIXELS = 200

# Pillow warns above this many pixels, and refuses twice as many before it decodes any.
Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * 10**6 // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "__pycache__", "@eaDir"))


def files_under(folder: Path) -> list[str]:
    """Every file that is not hidden, at any depth, as a sorted list of relative paths with forward slashes."""
    found: list[str] = []

    def visit(current: Path, prefix: str, ancestors: frozenset[Path]) -> None:
        if (real := current.resolve()) in ancestors:
            return
        with os.scandir(current) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                if entry.is_dir():
                    visit(Path(entry.path), f"{prefix}{entry.name}/", ancestors | {real})
                else:
                    found.append(prefix + entry.name)

    visit(folder, "", frozenset())
    return sorted(found)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def unread_suffix(name: str) -> str | None:
    """The extension of what is likely an image, in a format that we don't read."""
    match = _UNREAD_SUFFIX.search(name.lower())
    return match[0] if match else None


def image_stem(path: str) -> str:
    """A file's name without its folders and its extension. An id such as `1.2.840` keeps its dots."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if is_image(name) else name


def images_under(folder: Path) -> list[str]:
    return images_among(folder, files_under(folder))


def images_among(folder: Path, names: list[str]) -> list[str]:
    return [name for name in names if is_image(name) or dicom.is_dicom(folder, name)]


def images_in(folder: Path) -> Images:
    """The content of a dataset whose ids are paths under `folder`."""
    return images_at(lambda example: folder / example.id)


def images_at(file: Callable[[Example], Path]) -> Images:
    return Images(lambda example: read_image(file(example)), file)


def read_image(path: Path) -> Image.Image:
    if dicom.is_dicom(path.parent, path.name):
        return dicom.read_dicom(path)
    with _opened(path) as stored:
        return as_plain_rgb(stored)


def header_fault(path: Path) -> str | None:
    """Decodes nothing, so it is quick, and misses a file that is cut short."""
    try:
        if dicom.is_dicom(path.parent, path.name):
            dicom.check_header(path)
            return None
        with _opened(path):
            return None
    except (OSError, ValueError) as error:
        return str(error)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=("BMP", "JPEG", "PNG", "TIFF", "WEBP")) as stored:
            yield stored
    except Image.DecompressionBombError as error:
        raise ValueError(f"over the limit of {MAX_MEGAPIXELS} megapixels") from error
    except UnidentifiedImageError as error:
        raise ValueError(f"not a {FORMAT_NAMES} image") from error


def as_plain_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = scaled_by_depth(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
