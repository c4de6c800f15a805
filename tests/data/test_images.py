import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from adacbm.data.images import read_image

ORANGE = (240, 120, 20)


def saved(image, name, **options):
    image.save(name, **options)
    read = read_image(Path(name))
    assert read.mode == "RGB"
    return np.asarray(read, dtype=int)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((name, "RGB") for name in ("a.jpg", "a.JPEG", "a.PNG", "a.tif", "a.bmp", "a.webp")),
        *(("a.png", mode) for mode in ("P", "RGBA")),
        *((name, "CMYK") for name in ("a.jpg", "a.tiff")),
    ],
)
def test_colour_survives(name, mode, workspace):
    image = Image.new("RGB", (8, 8), ORANGE)
    pixels = saved(image.quantize() if mode == "P" else image.convert(mode), name)
    assert np.abs(pixels - ORANGE).max() <= 4


@pytest.mark.parametrize(("mode", "stored", "read"), [("L", 90, 90), ("LA", (90, 255), 90), ("1", 1, 255)])
def test_grey(mode, stored, read, workspace):
    assert (saved(Image.new(mode, (4, 4), stored), "a.png") == read).all()


def test_what_is_transparent_is_white(workspace):
    assert (saved(Image.new("RGBA", (4, 4), (*ORANGE, 0)), "a.png") == 255).all()
    assert (saved(Image.new("P", (4, 4), 0), "b.png", transparency=0) == 255).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_exif_rotation(name, workspace):
    image, exif = Image.new("RGB", (32, 16)), Image.Exif()
    image.paste("white", (0, 0, 16, 16))
    exif[0x0112] = 6  # Turn clockwise, so that the left comes on top.
    pixels = saved(image, name, exif=exif)
    assert pixels.shape == (32, 16, 3)
    assert pixels[:12].min() > 240 > 15 > pixels[20:].max()


@pytest.mark.parametrize(
    ("name", "dtype", "white"),
    [("a.png", "<u2", 65535), ("a.png", "<u2", 4095), ("a.tif", ">u2", 65535), ("a.tif", "float32", 1)],
)
def test_deep_images_are_scaled_not_clipped(name, dtype, white, workspace):
    ramp = (np.array([[0, 0.2, 0.6, 1]]) * white).astype(dtype)
    assert saved(Image.fromarray(ramp), name)[0, :, 0].tolist() == [0, 51, 153, 255]


def test_over_200_megapixels_is_refused_from_the_header(workspace):
    Image.new("L", (1, 1)).save("a.png")
    content = Path("a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 10_001) + content[24:29]
    Path("a.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ValueError, match="over the limit of 200 megapixels"):
        read_image(Path("a.png"))


def test_damaged_files_raise(put):
    put("text.jpg")
    with pytest.raises(ValueError, match="not a JPEG"):
        read_image(Path("text.jpg"))
    Image.effect_noise((64, 64), 50).save("cut.jpg")
    Path("cut.jpg").write_bytes(Path("cut.jpg").read_bytes()[:-500])
    with pytest.raises(OSError, match="truncated"):
        read_image(Path("cut.jpg"))


@pytest.mark.parametrize(
    ("values", "read"),
    [([0.5, 1.6], [80, 255]), ([0.2, 0.6], [51, 153]), ([60, 300], [51, 255]), ([0.2, np.inf], [51, 0])],
)
def test_floats_above_one_are_scaled_by_their_maximum(values, read, workspace):
    assert saved(Image.fromarray(np.float32([values])), "a.tif")[0, :, 0].tolist() == read


def test_a_hot_pixel_does_not_darken_a_deep_image(workspace):
    pixels = np.full((200, 200), 4095, dtype=np.uint16)
    pixels[0, :2] = 65535, 819
    assert saved(Image.fromarray(pixels), "a.png")[0, :3, 0].tolist() == [255, 51, 255]
