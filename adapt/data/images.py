"""From the bytes of any picture file to upright RGB on white."""

import contextlib
import io
from typing import IO

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from adapt import limits
from adapt.data import depth
from adapt.errors import Refusal

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
LONGEST_SIDE = 256  # a little more than most networks see

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}


class NotAnImage(Refusal):
    """The file is of another kind altogether."""


def decode(file: IO[bytes], side: int = LONGEST_SIDE) -> Image.Image:
    """Each side is shrunk to `side` on its own, and `info["aspect"]` keeps the picture's shape."""
    try:
        with Image.open(file, formats=FORMATS) as opened:
            _check_size(opened)
            opened.draft(None, (2 * side, 2 * side))
            stored_as = depth.raw_mode(opened)
            opened.load()
            is_deep = stored_as.startswith("RGB;16") and opened.format in ("PNG", "TIFF")
            return prepared(
                depth.eight_bit_colour(opened, file, stored_as) if is_deep else opened, side
            )
    except UnidentifiedImageError:
        raise NotAnImage("not an image") from None
    except Image.DecompressionBombError:
        raise Refusal("its size is over Pillow's limit (Image.MAX_IMAGE_PIXELS)") from None
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # Decoders raise all kinds on damaged data.
        raise Refusal("damaged or cut off") from error


def prepared(image: Image.Image, side: int = LONGEST_SIDE) -> Image.Image:
    """A new image, as `decode` gives them."""
    _check_size(image)
    profile, upright = image.info.get("icc_profile"), ImageOps.exif_transpose(image)
    opaque = _opaque(depth.eight_bit_grey(upright) if upright.mode[0] in "IF" else upright)
    size = (min(opaque.width, side), min(opaque.height, side))
    shrunk = _srgb(opaque.resize(size, Image.Resampling.LANCZOS, reducing_gap=3), profile)
    shrunk.info["aspect"] = opaque.width / opaque.height
    return shrunk


def _check_size(image: Image.Image) -> None:
    megapixels = image.width * image.height / 1e6
    limits.MEGAPIXELS.check(megapixels, f"its size, {megapixels:,.1f} megapixels,")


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
