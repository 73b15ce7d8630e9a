"""A network before training: the ImageNet backbone, with random heads."""

import math

import torch

from adapt.backend import Backend
from adapt.models import jigsaw
from adapt.models.checkpoint import DIRECTION, LENGTH
from adapt.models.manifest import Backbone, Preprocessing
from adapt.models.networks import WIDTHS, Model, head_shapes
from adapt.models.norms import Weights
from adapt.training.options import Options

PERMUTATIONS = 30
BACKBONES = {
    "resnet18": Backbone(
        architecture="resnet18",
        repository="timm/resnet18.tv_in1k",
        revision="bbd144b3e5565108aad885f145491d11bc6ce807",
        sha256="694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    ),
    "resnet50": Backbone(
        architecture="resnet50",
        repository="timm/resnet50.tv_in1k",
        revision="78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        sha256="5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
}


def preprocessing(options: Options) -> Preprocessing:
    return Preprocessing(
        source_size=options.size,
        ges_size=options.size // 3 * 3,
        mean=(0.485, 0.456, 0.406),
        deviation=(0.229, 0.224, 0.225),
    )


def fresh_model(
    name: str, kind: str, classes: int, imagenet: Weights, options: Options, backend: Backend
) -> Model:
    generator = torch.Generator().manual_seed(options.seed)
    is_jigen = options.variant == "jigen"  # which also has to recognise the unscrambled picture
    width, puzzles = WIDTHS[options.backbone], PERMUTATIONS + is_jigen
    weights = {key: tensor.clone() for key, tensor in imagenet.items()}
    for key, shape in head_shapes(kind, options.variant, width, classes, puzzles).items():
        if key == "permutations":
            scrambles = jigsaw.distant_permutations(PERMUTATIONS, options.seed)
            weights[key] = torch.cat([torch.arange(9.0)[None]] * is_jigen + [scrambles])
        elif len(shape) > 1:
            bound = math.prod(shape[1:]) ** -0.5
            weights[key] = torch.empty(shape).uniform_(-bound, bound, generator=generator)
        else:
            weights[key] = torch.full(shape, float(key.endswith((".weight", ".running_var"))))
    if kind == "sources":
        weights[DIRECTION] = weights.pop("classifier.weight")
        weights[LENGTH] = torch.ones(classes, 1)
    placed = {key: backend.place(tensor) for key, tensor in weights.items()}
    return Model(name, "", preprocessing(options), placed, backend, options.variant)
