import hashlib
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from PIL import Image

from adapt.data import images
from adapt.data.entries import Entry
from adapt.data.shifts import Shift
from adapt.errors import Refusal

_THINNEST = 32  # a longer strip would take too much memory to resize


@dataclass(frozen=True)
class Framing:
    """How a picture becomes a network's square input."""

    size: int
    crop: float = 1  # the share of the resized picture's shorter side that is kept
    keeps_shape: bool = False  # or else it is squeezed into a square first
    resampling: Image.Resampling = Image.Resampling.BILINEAR

    def apply(self, image: Image.Image, aspect: float) -> Image.Image:
        """With the rounding of torchvision's Resize and CenterCrop."""
        short = math.floor(self.size / self.crop)
        aspect = min(max(aspect, 1 / _THINNEST), _THINNEST) if self.keeps_shape else 1
        wide, high = (int(short * max(1, ratio) + 1e-9) for ratio in (aspect, 1 / aspect))
        left, top = (round((length - self.size) / 2) for length in (wide, high))
        resized = image.resize((wide, high), self.resampling)
        return resized.crop((left, top, left + self.size, top + self.size))


@dataclass(frozen=True)
class Picture:
    file: str
    data: bytes = field(repr=False)  # the file itself or its shrunken pixels, whichever is smaller
    digest: str  # of the pixels, so the same however the file was saved without loss
    blank: bool
    label: str | None = None  # a class of the pack
    unknown_label: str | None = None  # a folder or listed label that is no class of the pack
    shift: Shift | None = None
    side: int = images.LONGEST_SIDE  # the most pixels that were kept along each side
    aspect: float = 1  # its width over its height, before it was shrunk

    def image(self, size: int) -> Image.Image:
        """As a pack's network with this input size sees it."""
        return self.framed([Framing(size)])[0]

    def framed(self, framings: Sequence[Framing]) -> list[Image.Image]:
        whole, views = images.decode(io.BytesIO(self.data), self.side), []
        for framing in framings:
            is_plain = framing == Framing(framing.size)  # then one resize does for both
            image = whole if is_plain else framing.apply(whole, self.aspect)
            image = self.shift.apply(image) if self.shift else image
            views.append(image.resize((framing.size,) * 2, Image.Resampling.BILINEAR))
        return views

    def shifted(self, kind: str, severity: float, seed: int) -> "Picture":
        if kind == "none" or not severity:
            return self
        # Each picture has noise of its own, wherever it comes in a stream.
        shift = Shift(kind, severity, int(self.digest[:8], 16) ^ seed if kind == "noise" else 0)
        digest = hashlib.sha256(f"{self.digest} {shift}".encode()).hexdigest()
        return replace(self, shift=shift, digest=digest)


def read_picture(entry: Entry, side: int = images.LONGEST_SIDE) -> Picture:
    """A refusal's text is the reason for skipping the file."""
    if entry.size == 0:
        raise Refusal("an empty file")
    with entry.opened() as file:
        try:
            image = images.decode(file, side)
        except images.NotAnImage:
            if entry.suffix in images.SUFFIXES:
                raise Refusal("damaged, or not an image") from None
            raise
        file.seek(0)
        is_smaller = entry.size < 3 * image.width * image.height
        return picture_of(entry.path, image, side, file.read() if is_smaller else None)


def picture_of(name: str, image: Image.Image, side: int, file: bytes | None = None) -> Picture:
    """`image` is as `images.prepared` gives it."""
    digest = hashlib.sha256(str(image.size).encode() + image.tobytes()).hexdigest()
    data = file or images.encode(image, "BMP")
    return Picture(
        name, data, digest, images.is_blank(image), side=side, aspect=image.info["aspect"]
    )
