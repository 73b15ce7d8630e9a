"""The source network of TEPLA and the GeS network of GeOS."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adapt.backend import Backend
from adapt.models import norms
from adapt.models.family import Family
from adapt.models.manifest import Preprocessing, Variant
from adapt.models.norms import Norm, Weights
from adapt.models.resnet import Layers, pool
from adapt.models.source import Classifier, Source

BOTTLENECK = 256
WIDTHS = {"resnet18": 512, "resnet50": 2048}


@dataclass(frozen=True, eq=False)
class Model(Classifier):
    """A ResNet of a pack."""

    name: str
    hashes: str
    preprocessing: Preprocessing
    weights: Weights
    backend: Backend
    variant: Variant = "ges"  # means nothing for a source model

    @property
    def fingerprint(self) -> str:
        return f"{self.hashes} {self.preprocessing}"

    @property
    def head(self) -> tuple[Tensor, Tensor]:
        return self.weights["classifier.weight"], self.weights["classifier.bias"]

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


class TunedResNet(Model, Source):
    """TEPLA's source network: the backbone, a bottleneck with BatchNorm, and the classifier."""

    width = BOTTLENECK
    bears_own_statistics = True

    @property
    def classes(self) -> int:  # type: ignore[override]
        return len(self.head[1])

    def forward(
        self, images: Tensor, own: Weights | None = None, norm: Norm = norms.stored
    ) -> tuple[Tensor, Tensor]:
        layers = self.layers(own, norm)
        features = source_features(layers, images)
        return features, layers.linear(features, "classifier")

    def second_view(self, images: Tensor) -> Tensor:
        return images.flip(3)  # training mirrors half of the pictures

    @property
    def batch_norms(self) -> tuple[str, ...]:
        return tuple(norms.layer_names(self.weights))

    def scales_and_shifts(self, of_the_head: bool = True) -> tuple[str, ...]:
        return scales_and_shifts(self, "" if of_the_head else "backbone.")


class Ges(Model):
    """GeOS's network, or one of the variants that its paper compares."""

    def logits(self, images: Tensor) -> Tensor:
        return ges_logits(self.layers(), images)


NETWORKS: dict[str, type[TunedResNet | Ges]] = {Family.STREAM: TunedResNet, Family.ONE_PICTURE: Ges}


def scales_and_shifts(model: Model, within: str) -> tuple[str, ...]:
    layers = [layer for layer in norms.layer_names(model.weights) if layer.startswith(within)]
    return tuple(f"{layer}.{part}" for layer in layers for part in norms.AFFINE)


def source_features(layers: Layers, images: Tensor) -> Tensor:
    return source_head(layers, pool(layers.backbone(images)))


def source_head(layers: Layers, pooled: Tensor) -> Tensor:
    """Bottleneck -> BatchNorm: N × 256."""
    return layers.norm(layers.linear(pooled, "bottleneck"), layers.weights, "bn")


def source_logits(layers: Layers, images: Tensor) -> Tensor:
    return layers.linear(source_features(layers, images), "classifier")


def ges_class_map(layers: Layers, features: Tensor) -> Tensor:
    """Θ(x) + Λ(Θ(x)). The class loss has no gradient through the auxiliary block Λ."""
    if "aux.conv1.weight" not in layers.weights:  # Deep All and JiGen
        return features
    with torch.no_grad():
        refinement = layers.block(features, "aux")
    return features + refinement


def ges_logits(layers: Layers, images: Tensor) -> Tensor:
    return layers.linear(pool(ges_class_map(layers, layers.backbone(images))), "classifier")


def puzzle_logits(layers: Layers, features: Tensor) -> Tensor:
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
    family: Family, variant: Variant, width: int, classes: int, puzzles: int
) -> dict[str, tuple[int, ...]]:
    """The tensors that a checkpoint holds beside its backbone."""

    def linear(name: str, outputs: int, inputs: int) -> dict[str, tuple[int, ...]]:
        return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}

    def norm(name: str, channels: int) -> dict[str, tuple[int, ...]]:
        return {f"{name}.{part}": (channels,) for part in norms.AFFINE + norms.STATISTICS}

    if family == Family.STREAM:
        bottleneck = linear("bottleneck", BOTTLENECK, width) | norm("bn", BOTTLENECK)
        return bottleneck | linear("classifier", classes, BOTTLENECK)
    shapes = linear("classifier", classes, width)
    if variant in ("ges", "rotation", "jigen"):
        shapes |= linear("puzzle", 4 if variant == "rotation" else puzzles, width)
    for number in (1, 2) if variant in ("ges", "rotation", "null") else ():
        shapes[f"aux.conv{number}.weight"] = (width, width, 3, 3)
        shapes |= norm(f"aux.bn{number}", width)
    return shapes | ({"permutations": (puzzles, 9)} if variant in ("ges", "jigen") else {})
