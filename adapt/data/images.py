"""From the bytes of any picture file to upright RGB on white."""

import contextlib
import io
from typing import IO

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from adapt import limits
from adapt.errors import Refusal

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
LONGEST_SIDE = 256  # a little more than the networks see

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}


class NotAnImage(Refusal):
    """The file is of another kind altogether."""


def decode(file: IO[bytes]) -> Image.Image:
    """Each side is shrunk to LONGEST_SIDE on its own, since the networks see a square anyway."""
    try:
        with Image.open(file, formats=FORMATS) as opened:
            megapixels = opened.width * opened.height / 1e6
            limits.MEGAPIXELS.check(megapixels, f"its size, {megapixels:,.1f} megapixels,")
            opened.draft(None, (2 * LONGEST_SIDE, 2 * LONGEST_SIDE))
            profile = opened.info.get("icc_profile")
            opened.load()
            image = _opaque(_eight_bit(ImageOps.exif_transpose(opened)))
    except UnidentifiedImageError:
        raise NotAnImage("not an image") from None
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # Decoders raise all kinds on damaged data.
        raise Refusal("damaged or cut off") from error
    size = (min(image.width, LONGEST_SIDE), min(image.height, LONGEST_SIDE))
    return _srgb(image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3), profile)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys to white."""
    if image.mode[0] not in "IF":
        return image
    values = np.asarray(image, dtype=np.float32)
    if image.mode == "F" and values.max() <= 1:
        white = 1
    else:
        white = 65535 if image.mode.startswith("I;16") or values.max() > 255 else 255
    grey = (np.nan_to_num(values) * (255 / white)).round().clip(0, 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "CMYK") else image.convert("RGB")


def _srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Colours as a browser shows them. Like a browser, pass over a profile that does not fit."""
    if profile:
        with contextlib.suppress(ImageCms.PyCMSError):
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            image = converted or image
    image = image.convert("RGB")
    image.info.clear()
    return image


def is_blank(image: Image.Image) -> bool:
    # A colour histogram is far quicker than NumPy's minimum over two axes.
    used = np.reshape(image.histogram(), (3, 256)) > 0
    return all(np.ptp(np.flatnonzero(channel)) <= 2 for channel in used)


def encode(image: Image.Image, image_format: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()
