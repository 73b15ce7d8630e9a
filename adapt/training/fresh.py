"""A network before training: the ImageNet backbone, with random heads."""

import math

import torch
from torch import Tensor

from adapt.models import jigsaw
from adapt.models.checkpoint import LENGTH, with_normalised_classifier
from adapt.models.family import Family
from adapt.models.networks import WIDTHS, head_shapes
from adapt.models.norms import Weights
from adapt.training.options import Options

PERMUTATIONS = 30


def fresh_weights(
    family: Family, classes: int, imagenet: Weights, options: Options
) -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(options.seed)
    is_jigen = options.variant == "jigen"  # which also has to recognise the unscrambled picture
    width, puzzles = WIDTHS[options.backbone], PERMUTATIONS + is_jigen
    weights = {key: tensor.clone() for key, tensor in imagenet.items()}
    for key, shape in head_shapes(family, options.variant, width, classes, puzzles).items():
        if key == "permutations":
            scrambles = jigsaw.distant_permutations(PERMUTATIONS, options.seed)
            weights[key] = torch.cat([torch.arange(9.0)[None]] * is_jigen + [scrambles])
        elif len(shape) > 1:
            bound = math.prod(shape[1:]) ** -0.5
            weights[key] = torch.empty(shape).uniform_(-bound, bound, generator=generator)
        else:
            weights[key] = torch.full(shape, float(key.endswith((".weight", ".running_var"))))
    if family == Family.STREAM:
        return with_normalised_classifier(weights) | {LENGTH: torch.ones(classes, 1)}
    return weights
