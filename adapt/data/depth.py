"""Pictures of more than 8 bits a channel, whose files seldom say which value is white."""

from typing import IO

import numpy as np
from PIL import Image

_WHITES = (255, 1023, 4095, 16383, 65535)  # sensors put 10, 12 or 14 bits into 16
_OUTLIERS = 0.1  # percent of the values, such as hot pixels, that may lie beyond white
_OVERSHOOT = 1.5  # filters push floats somewhat past white


def eight_bit_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys to white."""
    values = np.asarray(image, dtype=np.float32)
    grey = _scaled(values, is_float=image.mode == "F")
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def raw_mode(image: Image.Image) -> str:
    """How the file stores its pixels, such as RGB;16L. Pillow forgets this once it has loaded."""
    arguments = next((tile.args for tile in getattr(image, "tile", ())), "")
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def eight_bit_colour(high: Image.Image, file: IO[bytes], stored_as: str) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour, and so in the other byte order the low one."""
    swapped = "RGB;16L" if stored_as == "RGB;16B" else "RGB;16B"
    with Image.open(file) as low:
        low.tile = [
            tile._replace(
                args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
            )
            for tile in low.tile
        ]
        values = np.asarray(high, np.uint16) * 256 + np.asarray(low, np.uint16)
    image = Image.fromarray(_scaled(values.astype(np.float32), is_float=False))
    image.info = high.info
    return image


def _scaled(values: np.ndarray, is_float: bool) -> np.ndarray:
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [_OUTLIERS, 100 - _OUTLIERS]) if finite.size else (0, 1)
    if is_float:
        white = next((w for w in (1, *_WHITES) if high <= w * _OVERSHOOT), high)
    elif not (finite % 257).any():  # widened from 8 bits, so dark if it looks dark
        white = 65535
    else:
        white = next((w for w in _WHITES if high <= w), high)
    black = low if low < white * (1 - _OVERSHOOT) / 2 else 0  # signed values
    shares = (np.nan_to_num(values.clip(black, white), nan=black) - black) / (white - black)
    return (shares * 255).round().astype(np.uint8)
