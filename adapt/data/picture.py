import hashlib
import io
from dataclasses import dataclass, field

from PIL import Image

from adapt.data import images
from adapt.data.entries import Entry
from adapt.errors import Refusal


@dataclass(frozen=True)
class Picture:
    file: str
    data: bytes = field(repr=False)  # the file itself or its shrunken pixels, whichever is smaller
    digest: str  # of the pixels, so the same however the file was saved without loss
    blank: bool
    label: str | None = None  # a class of the pack
    unknown_label: str | None = None  # a folder or listed label that is no class of the pack

    def image(self, size: int) -> Image.Image:
        """As a network with this input size sees it."""
        return images.decode(io.BytesIO(self.data)).resize((size, size), Image.Resampling.BILINEAR)


def read_picture(entry: Entry) -> Picture:
    """A refusal's text is the reason for skipping the file."""
    if entry.size == 0:
        raise Refusal("an empty file")
    with entry.opened() as file:
        try:
            image = images.decode(file)
        except images.NotAnImage:
            if entry.suffix in images.SUFFIXES:
                raise Refusal("damaged, or not an image") from None
            raise
        pixels = image.tobytes()
        file.seek(0)
        data = file.read() if entry.size < len(pixels) else images.encode(image, "BMP")
    digest = hashlib.sha256(str(image.size).encode() + pixels).hexdigest()
    return Picture(entry.path, data, digest, images.is_blank(image))
