"""Other views of a picture."""

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.models import jigsaw
from adapt.models.networks import Model

_LEAST_AREA, _JITTER, _GREY_TILE = 0.8, 0.4, 0.1


def second_view(images: Tensor) -> Tensor:
    """Mirrored, and one cell of the feature map larger.

    Training crops pictures, so a network expects things larger than a whole picture shows them
    (Touvron et al., 2019).
    """
    size = (round(images.shape[3] / 32) + 1) * 32
    return F.interpolate(images.flip(3), size, mode="bilinear")


def random_puzzles(
    model: Model, image: Tensor, count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Scrambles of one picture under the GeOS paper's augmentation, and their answers."""

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        draws = torch.empty(count, *shape).uniform_(low, high, generator=generator)
        return draws.to(image.device)

    side = uniform(_LEAST_AREA, 1).sqrt()
    crops = image.new_zeros(count, 2, 3)
    crops[:, 0, 0], crops[:, 1, 1] = side * uniform(-1, 1).sign(), side
    crops[:, :, 2] = (1 - side[:, None]) * uniform(-1, 1, 2)
    copies = model.denormalise(image).expand(count, -1, -1, -1)
    grid = F.affine_grid(crops, list(copies.shape), align_corners=False)
    copies = F.grid_sample(copies, grid, padding_mode="reflection", align_corners=False)

    brightness, contrast, saturation = uniform(1 - _JITTER, 1 + _JITTER, 3, 1, 1, 1).unbind(1)
    copies = copies * brightness
    copies = copies.mean((1, 2, 3), keepdim=True).lerp(copies, contrast)
    grey_tiles = F.interpolate((uniform(0, 1, 1, 3, 3) < _GREY_TILE).float(), copies.shape[2:])
    copies = copies.mean(1, keepdim=True).lerp(copies, saturation * (1 - grey_tiles))
    copies = model.normalise(copies.clamp(0, 255))

    permutations = model.weights["permutations"]
    answers = torch.randint(len(permutations), (count,), generator=generator).to(image.device)
    scrambles = [
        jigsaw.scramble(copy[None], permutation[None])[0]
        for copy, permutation in zip(copies, permutations[answers], strict=True)
    ]
    return torch.cat(scrambles), answers
