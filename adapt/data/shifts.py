"""The shift dial: ways to move a picture away from what the models were trained on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

SIDE = 224  # every shift is made at this size, so that a preview shows what a network gets


@dataclass(frozen=True)
class Shift:
    kind: str
    severity: float  # from 0 to 1
    seed: int

    def apply(self, image: Image.Image) -> Image.Image:
        return _KINDS[self.kind](image.resize((SIDE, SIDE), Image.Resampling.BILINEAR), self)


def _noise(image: Image.Image, shift: Shift) -> Image.Image:
    noise = np.random.RandomState(shift.seed).normal(0, 255 * shift.severity, (SIDE, SIDE, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).round().astype(np.uint8))


def _blur(image: Image.Image, shift: Shift) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(16 * shift.severity))


def _contrast(image: Image.Image, shift: Shift) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(0.02**shift.severity)


def _pixelation(image: Image.Image, shift: Shift) -> Image.Image:
    cells = round(SIDE / 20**shift.severity)
    small = image.resize((cells, cells), Image.Resampling.BOX)
    return small.resize(image.size, Image.Resampling.NEAREST)


def _halves(shift: Shift) -> tuple[float, float]:
    """The models shrug off plain grey and plain edges, so the dial's upper half goes further."""
    return min(1, 2 * shift.severity), max(0, 2 * shift.severity - 1)


def _grey(image: Image.Image, shift: Shift) -> Image.Image:
    """The colour drains; then the greys turn into ever larger black and white dots."""
    drained, dotted = _halves(shift)
    cells = round(SIDE / (1 + 3 * dotted))
    dots = image.resize((cells, cells), Image.Resampling.BOX).convert("1").convert("RGB")
    grey = ImageEnhance.Color(image).enhance(1 - drained)
    return Image.blend(grey, dots.resize(image.size, Image.Resampling.NEAREST), dotted)


def _edges(image: Image.Image, shift: Shift) -> Image.Image:
    """The picture fades into its outlines; then only its coarser outlines remain."""
    faded, coarse = _halves(shift)
    smooth = image.convert("L").filter(ImageFilter.GaussianBlur(1 + 11 * coarse))
    slope = np.hypot(*np.gradient(np.asarray(smooth, np.float32)))
    lines = Image.fromarray((255 * slope / max(slope.max(), 1)).astype(np.uint8))
    return Image.blend(image, ImageOps.invert(lines).convert("RGB"), faded)


def _rotation(image: Image.Image, shift: Shift) -> Image.Image:
    return image.rotate(180 * shift.severity, Image.Resampling.BILINEAR, fillcolor="white")


_KINDS: dict[str, Callable[[Image.Image, Shift], Image.Image]] = {
    "noise": _noise,
    "blur": _blur,
    "contrast": _contrast,
    "pixelation": _pixelation,
    "grey": _grey,
    "edges": _edges,
    "rotation": _rotation,
}
