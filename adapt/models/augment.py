"""Other views of a picture."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.models import puzzles
from adapt.models.networks import Model

_GREY_TILE, _FILTERED, _STRETCH = 0.1, 0.3, 0.2


@dataclass(frozen=True)
class Augmentation:
    """The GeOS paper's, by default. Every one flips half of the pictures."""

    least_area: float = 0.8
    jitter: float = 0.4
    degrees: float = 0
    restyles: bool = False  # some pictures as grey, as a poster, in pencil or inverted
    distorts: bool = False  # stretches all pictures, and sends some through a random filter
    shrink: float = 1  # the side of the result over the picture's, which saves time


class Dice:
    """Draws on the CPU, so that a seed means the same on every device."""

    def __init__(self, generator: torch.Generator, like: Tensor) -> None:
        self._generator, self._count, self._device = generator, len(like), like.device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        draws = torch.empty(self._count, *shape).uniform_(low, high, generator=self._generator)
        return draws.to(self._device)

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def index(self, count: int) -> Tensor:
        return torch.randint(count, (self._count,), generator=self._generator).to(self._device)


def other_views(images: Tensor) -> list[Tensor]:
    """Mirrored, and one cell of the feature map larger and smaller.

    Training crops and shrinks pictures, so the size at which a network knows things best is seldom
    that of a whole picture (Touvron et al., 2019).
    """
    cells, mirrored = round(images.shape[3] / 32), images.flip(3)
    return [F.interpolate(mirrored, (cells + more) * 32, mode="bilinear") for more in (1, -1)]


def augmented(pixels: Tensor, how: Augmentation, dice: Dice) -> Tensor:
    """N × 3 × H × W floats from 0 to 255, each picture in a way of its own."""
    side, mirror = dice.uniform(how.least_area, 1).sqrt(), dice.uniform(-1, 1).sign()
    angle = dice.uniform(-how.degrees, how.degrees).deg2rad()
    cos, sin = side * angle.cos(), side * angle.sin()
    x, y = ((1 - side[:, None]) * dice.uniform(-1, 1, 2)).unbind(1)
    crops = torch.stack([cos * mirror, -sin, x, sin * mirror, cos, y], 1).view(-1, 2, 3)
    if how.distorts:
        crops[..., :2] += side[:, None, None] * dice.uniform(-_STRETCH, _STRETCH, 2, 2)
    size = [round(length * how.shrink / 3) * 3 for length in pixels.shape[2:]]  # whole tiles
    shape = [*pixels.shape[:2], *(size if how.shrink < 1 else pixels.shape[2:])]
    grid = F.affine_grid(crops, shape, align_corners=False)
    pixels = F.grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)

    jitters = dice.uniform(1 - how.jitter, 1 + how.jitter, 3, 1, 1, 1)
    brightness, contrast, saturation = jitters.unbind(1)
    pixels = pixels * brightness
    pixels = pixels.mean((1, 2, 3), keepdim=True).lerp(pixels, contrast)
    pixels = _grey(pixels).lerp(pixels, saturation).clamp(0, 255)
    if how.distorts and (chosen := dice.chance(_FILTERED)).any():
        kernels, shares = dice.uniform(-1, 1, 3, 3, 3, 3), dice.uniform(0, 1, 1, 1, 1)
        pixels[chosen] = pixels[chosen].lerp(
            _filtered(pixels[chosen], kernels[chosen]), shares[chosen]
        )
    if how.restyles:
        for probability, restyle in _STYLES:
            if (chosen := dice.chance(probability)).any():
                pixels[chosen] = restyle(pixels[chosen]).expand(-1, 3, -1, -1)
    return pixels


def _filtered(pixels: Tensor, kernels: Tensor) -> Tensor:
    """A random convolution keeps shapes, and changes colour and texture (Xu et al., 2021)."""
    padded = F.pad(pixels, (1, 1, 1, 1), "replicate").flatten(0, 1)
    out = F.conv2d(padded, kernels.flatten(0, 1), groups=len(pixels)).view(pixels.shape)
    low, high = out.amin((1, 2, 3), keepdim=True), out.amax((1, 2, 3), keepdim=True)
    return (out - low) * (255 / (high - low).clamp_min(1))


def _grey(pixels: Tensor) -> Tensor:
    return pixels.mean(1, keepdim=True)


def _poster(pixels: Tensor) -> Tensor:
    return (pixels * (4 / 255)).round() * (255 / 4)


def _pencil(pixels: Tensor) -> Tensor:
    grey = _grey(pixels) + 1
    around = F.avg_pool2d(grey, 7, 1, 3, count_include_pad=False)
    return (grey / around).clamp_max(1) ** 4 * 255


def _inverted(pixels: Tensor) -> Tensor:
    return 255 - pixels


_STYLES = ((0.2, _grey), (0.2, _poster), (0.2, _pencil), (0.1, _inverted))


def with_grey_tiles(pixels: Tensor, dice: Dice) -> Tensor:
    """So that colour alone cannot solve a jigsaw."""
    is_grey = F.interpolate(dice.chance(_GREY_TILE, 1, 3, 3).float(), pixels.shape[2:])
    return pixels.lerp(_grey(pixels), is_grey)


def as_puzzles(model: Model, pixels: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """Each picture as a random puzzle, ready for the network, and the answers."""
    if model.variant != "rotation":
        pixels = with_grey_tiles(pixels, dice)
    answers = dice.index(puzzles.count(model))
    return puzzles.pose_each(model, model.normalise(pixels), answers), answers


def random_puzzles(
    model: Model, image: Tensor, count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Scrambles of one picture under the GeOS paper's augmentation, and their answers."""
    copies = model.denormalise(image).expand(count, -1, -1, -1)
    dice = Dice(generator, copies)
    return as_puzzles(model, augmented(copies, Augmentation(), dice), dice)
