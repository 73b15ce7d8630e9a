"""The self-supervised tasks: jigsaw puzzles, or quarter turns."""

import torch
from torch import Tensor

from adapt.models import jigsaw
from adapt.models.networks import Model

TURNS = 4
Puzzle = list[int] | int  # an order of the nine tiles, or anticlockwise quarter turns


def count(model: Model) -> int:
    return len(model.weights["puzzle.bias"])


def pose(model: Model, images: Tensor, indices: Tensor) -> Tensor:
    """Every picture as every puzzle: N × C × H × W -> N × V × C × H × W."""
    if model.variant == "rotation":
        return torch.stack([images.rot90(turns, (2, 3)) for turns in range(TURNS)], 1)[:, indices]
    return jigsaw.scramble(images, model.weights["permutations"][indices])


def pose_each(model: Model, images: Tensor, indices: Tensor) -> Tensor:
    """Each picture as a puzzle of its own."""
    pairs = zip(images.split(1), indices.split(1), strict=True)
    return torch.cat([pose(model, image, index)[0] for image, index in pairs])


def described(model: Model) -> list[Puzzle]:
    if model.variant == "rotation":
        return list(range(TURNS))
    return model.weights["permutations"].int().tolist()
