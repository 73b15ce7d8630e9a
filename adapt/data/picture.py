import hashlib
import io
from dataclasses import dataclass, field, replace

from PIL import Image

from adapt.data import images
from adapt.data.entries import Entry
from adapt.data.shifts import Shift
from adapt.errors import Refusal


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

    def image(self, size: int) -> Image.Image:
        """As a network with this input size sees it."""
        image = images.decode(io.BytesIO(self.data), self.side)
        image = self.shift.apply(image) if self.shift else image
        return image.resize((size, size), Image.Resampling.BILINEAR)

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
    return Picture(name, data, digest, images.is_blank(image), side=side)
