"""A drawing as the pad sends it: a PNG in a data address."""

import base64
import io
from functools import partial
from typing import Annotated

from pydantic import Field

from adapt.data.entries import Entry
from adapt.data.picture import Picture, read_picture
from adapt.errors import Refusal

Drawing = Annotated[str, Field(max_length=1_000_000)]
EMPTY = "The pad is empty: draw something first."


def read_drawing(address: str) -> Picture:
    if not address:
        raise Refusal(EMPTY)
    try:
        data = base64.b64decode(address.partition(",")[2])
        picture = read_picture(Entry("drawing.png", len(data), partial(io.BytesIO, data)))
    except (ValueError, Refusal):
        raise Refusal("The drawing arrived damaged: clear the pad, and draw it again.") from None
    if picture.blank:
        raise Refusal(EMPTY)
    return picture
