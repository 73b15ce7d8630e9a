"""One picture, however it was saved."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from adapt import Refusal
from adapt.data import images

Transpose = Image.Transpose
# What a camera stores under each EXIF orientation, given the upright picture.
STORED = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_90,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_270,
}


def upright(size=(96, 64)):
    corners = np.array([[[250, 30, 30], [30, 200, 30]], [[30, 30, 250], [255, 255, 255]]], np.uint8)
    return Image.fromarray(corners).resize(size, Image.Resampling.BILINEAR)


def reread(image, image_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    buffer.seek(0)
    return images.decode(buffer)


def distance(a, b):
    assert (a.mode, a.size) == ("RGB", b.size)
    return np.abs(np.asarray(a, float) - np.asarray(b.convert("RGB"), float)).mean()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(image_format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = upright().transpose(STORED[orientation]) if orientation > 1 else upright()
    assert distance(reread(stored, image_format, exif=exif.tobytes()), upright()) < 4


@pytest.mark.parametrize(
    ("mode", "image_format", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("CMYK", "TIFF", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"icc_profile": b"not a profile"}),
        (
            "RGB",
            "PNG",
            {"icc_profile": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()},
        ),
        ("RGB", "MPO", {"save_all": True, "append_images": [Image.new("RGB", (96, 64))]}),
        ("P", "GIF", {"save_all": True, "append_images": [Image.new("P", (96, 64))]}),
        ("P", "PNG", {}),
        ("1", "PNG", {}),
        ("L", "JPEG", {}),
        ("RGB", "BMP", {}),
    ],
)
def test_modes_and_formats(mode, image_format, options):
    image = upright().convert(mode)
    assert distance(reread(image, image_format, **options), image) < 3


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
def test_sixteen_bits(image_format):
    for grey in (upright().convert("L"), upright().convert("L").point(lambda v: v // 20)):
        deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
        assert distance(reread(deep, image_format), grey) == 0


@pytest.mark.parametrize(
    ("mode", "image_format"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "WEBP"), ("RGBA", "GIF")]
)
def test_transparency_is_white(mode, image_format):
    strokes, expected = Image.new("RGBA", (40, 40)), Image.new("RGB", (40, 40), "white")
    for image in (strokes, expected):
        image.paste("black", (10, 10, 20, 30))
    assert distance(reread(strokes.convert(mode), image_format, lossless=True), expected) == 0


@pytest.mark.parametrize("size", [(1, 1), (12_000, 300), (8000, 6000)])
def test_extreme_sizes(size):
    decoded = reread(upright(size), "JPEG")
    assert decoded.size == (min(size[0], 256), min(size[1], 256))
    assert distance(decoded, upright(decoded.size)) < 3


def test_too_many_pixels_are_refused_from_the_header(monkeypatch):
    monkeypatch.setenv("SHIFT_LAB_MAX_MEGAPIXELS", "0.5")
    header_only = images.encode(upright((1000, 1000)), "PNG")[:200]
    with pytest.raises(Refusal, match=r"limit of 0\.5 megapixels"):
        images.decode(io.BytesIO(header_only))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF"]), st.data())
def test_damaged_files_are_read_or_refused(image_format, data):
    damaged = bytearray(images.encode(upright((12, 8)), image_format))
    for place in data.draw(st.lists(st.integers(0, len(damaged) - 1), max_size=3)):
        damaged[place] = data.draw(st.integers(0, 255))
    try:
        image = images.decode(io.BytesIO(damaged[: data.draw(st.integers(0, 2 * len(damaged)))]))
    except Refusal:
        return
    assert image.mode == "RGB"
    assert max(image.size) <= images.LONGEST_SIDE


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_sensors_bits_in_sixteen(bits):
    grey = upright().convert("L")
    deep = (np.asarray(grey, float) * (2**bits - 1) / 255).round().astype(np.uint16)
    deep[0, 0] = 65535  # a hot pixel
    assert distance(reread(Image.fromarray(deep), "TIFF"), grey) < 0.1


@pytest.mark.parametrize("bits", [12, 16])
def test_deep_colour(bits):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    deep = (np.asarray(upright(), float) * (2**bits - 1) / 255).round().astype(">u2")
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in deep))
    parts = [b"IHDR" + struct.pack(">IIBBBBB", 96, 64, 16, 2, 0, 0, 0), b"IDAT" + rows, b"IEND"]
    file = io.BytesIO(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    assert distance(images.decode(file), upright()) == 0


@pytest.mark.parametrize("white", [1, 255, 65535])
@pytest.mark.parametrize("odd", [np.nan, np.inf, 1.01, -0.01, 1e6])
def test_one_odd_float_spoils_nothing(white, odd):
    grey = upright().convert("L")
    values = np.asarray(grey, np.float32) * (white / 255)
    values[0, 0] = odd * white
    assert distance(reread(Image.fromarray(values), "TIFF"), grey) < 0.1


def test_as_a_library_it_leaves_pillows_guard_and_the_environment_alone():
    script = (
        "import os; from PIL import Image; before = Image.MAX_IMAGE_PIXELS, dict(os.environ); "
        "import adapt, adapt.data.images; assert before == (Image.MAX_IMAGE_PIXELS, os.environ)"
    )
    assert subprocess.run([sys.executable, "-c", script], env={}).returncode == 0
