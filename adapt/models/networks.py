"""The source network of TEPLA and the GeS network of GeOS."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adapt.backend import Backend
from adapt.models import norms
from adapt.models.manifest import Preprocessing, Variant
from adapt.models.norms import Norm, Weights
from adapt.models.resnet import Layers, pool

BOTTLENECK = 256
WIDTHS = {"resnet18": 512, "resnet50": 2048}


@dataclass(frozen=True, eq=False)
class Model:
    """Loaded weights, shared between runs and never written."""

    name: str
    fingerprint: str
    preprocessing: Preprocessing
    weights: Weights
    backend: Backend
    variant: Variant = "ges"  # means nothing for a source model

    def layers(self, own: Weights | None = None, norm: Norm = norms.stored) -> Layers:
        """The network with a run's `own` tensors in place of the shared ones."""
        return Layers(self.backend, {**self.weights, **(own or {})}, norm)

    def normalise(self, pixels: Tensor) -> Tensor:
        """N × 3 × H × W, from 0 to 255, to what the network expects."""
        mean, deviation = self._colour_statistics()
        return self.backend.place(pixels).to(torch.float32, copy=True).sub_(mean).div_(deviation)

    def denormalise(self, images: Tensor) -> Tensor:
        mean, deviation = self._colour_statistics()
        return images * deviation + mean

    def _colour_statistics(self) -> Tensor:
        rows = torch.tensor([self.preprocessing.mean, self.preprocessing.deviation]) * 255
        return self.backend.place(rows)[..., None, None]


def source_features(layers: Layers, images: Tensor) -> Tensor:
    return source_head(layers, pool(layers.backbone(images)))


def source_head(layers: Layers, pooled: Tensor) -> Tensor:
    """Bottleneck -> BatchNorm: N × 256."""
    return layers.norm(layers.linear(pooled, "bottleneck"), layers.weights, "bn")


def source_scores(layers: Layers, images: Tensor) -> Tensor:
    return layers.linear(source_features(layers, images), "classifier")


def ges_class_map(layers: Layers, features: Tensor) -> Tensor:
    """Θ(x) + Λ(Θ(x)). The class loss has no gradient through the auxiliary block Λ."""
    if "aux.conv1.weight" not in layers.weights:  # Deep All and JiGen
        return features
    with torch.no_grad():
        refinement = layers.block(features, "aux")
    return features + refinement


def ges_scores(layers: Layers, images: Tensor) -> Tensor:
    return layers.linear(pool(ges_class_map(layers, layers.backbone(images))), "classifier")


def puzzle_scores(layers: Layers, features: Tensor) -> Tensor:
    """The puzzle loss has no gradient into the backbone Θ.

    Several pictures, each with its own block and head, can lie side by side along the channels:
    scrambles × (pictures · C) × 7 × 7 -> pictures × scrambles × permutations.
    """
    head, bias = layers.weights["puzzle.weight"], layers.weights["puzzle.bias"]
    pooled = pool(layers.block(features.detach(), "aux")).unflatten(1, (-1, head.shape[1]))
    pictures = pooled.shape[1]
    heads = head.unflatten(0, (pictures, -1))
    return torch.baddbmm(bias.view(pictures, 1, -1), pooled.transpose(0, 1), heads.mT)


def head_shapes(
    kind: str, variant: Variant, width: int, classes: int, puzzles: int
) -> dict[str, tuple[int, ...]]:
    """The tensors that a checkpoint holds beside its backbone."""

    def linear(name: str, outputs: int, inputs: int) -> dict[str, tuple[int, ...]]:
        return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}

    def norm(name: str, channels: int) -> dict[str, tuple[int, ...]]:
        return {f"{name}.{part}": (channels,) for part in norms.AFFINE + norms.STATISTICS}

    if kind == "sources":
        bottleneck = linear("bottleneck", BOTTLENECK, width) | norm("bn", BOTTLENECK)
        return bottleneck | linear("classifier", classes, BOTTLENECK)
    shapes = linear("classifier", classes, width)
    if variant in ("ges", "rotation", "jigen"):
        shapes |= linear("puzzle", 4 if variant == "rotation" else puzzles, width)
    for number in (1, 2) if variant in ("ges", "rotation", "null") else ():
        shapes[f"aux.conv{number}.weight"] = (width, width, 3, 3)
        shapes |= norm(f"aux.bn{number}", width)
    return shapes | ({"permutations": (puzzles, 9)} if variant in ("ges", "jigen") else {})
