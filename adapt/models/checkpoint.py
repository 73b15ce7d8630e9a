"""Checkpoint files: safetensors, with convolutions stored as small differences from ImageNet."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from adapt.errors import Refusal
from adapt.models import jigsaw
from adapt.models.networks import head_shapes
from adapt.models.norms import Weights

# Row b holds the four 2-bit codes of byte b, lowest bits first, centred on zero.
_LEVELS = (torch.arange(256)[:, None] >> torch.arange(0, 8, 2) & 3) - 1.5
_WIDTHS = {"resnet18": 512, "resnet50": 2048}


def read_backbone(path: Path) -> dict[str, Tensor]:
    tensors = _read(path)
    return {f"backbone.{key}": tensors[key] for key in tensors if not key.startswith("fc.")}


def read_checkpoint(
    path: Path, imagenet: Weights, kind: str, architecture: str, classes: int
) -> dict[str, Tensor]:
    """Float32 weights, with exactly the keys and shapes of the network."""
    try:
        weights = _decode(_read(path), imagenet)
    except (KeyError, RuntimeError) as error:
        raise Refusal(f"The compressed tensors of {path.name} do not fit its backbone.") from error
    expected = {key: tuple(tensor.shape) for key, tensor in imagenet.items()}
    puzzles = weights.get("puzzle.bias", torch.empty(0)).numel()
    expected |= head_shapes(kind, _WIDTHS[architecture], classes, puzzles)
    for key in sorted(expected.keys() | weights.keys()):
        if key not in weights:
            raise Refusal(f"{path.name} lacks the tensor {key}.")
        if key not in expected:
            raise Refusal(f"{path.name} holds the unknown tensor {key}.")
        if (shape := tuple(weights[key].shape)) != expected[key]:
            raise Refusal(f"In {path.name}, {key} has shape {shape} and not {expected[key]}.")
        if not weights[key].sum().isfinite():
            raise Refusal(f"In {path.name}, {key} holds numbers that are not finite.")
    if kind == "ges":
        read_permutations(path)  # refuses rows that are not permutations
    return {key: weights[key] for key in expected}


def read_permutations(path: Path) -> list[list[int]]:
    rows = _read(path).get("permutations")
    if rows is None or rows.shape[1:] != (9,) or not jigsaw.are_permutations(rows):
        raise Refusal(f"{path.name} holds no permutations that each use all nine tiles.")
    return rows.int().tolist()


def _read(path: Path) -> dict[str, Tensor]:
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise Refusal(f"{path.name} is not a safetensors file.") from error
    return {key: tensors[key] for key in tensors if not key.endswith(".num_batches_tracked")}


def _decode(stored: dict[str, Tensor], imagenet: Weights) -> dict[str, Tensor]:
    weights = {}
    for key, tensor in stored.items():
        name, _, ending = key.rpartition(".")
        if ending == "delta2":
            base = imagenet[name]
            levels = F.embedding(tensor.int(), _LEVELS).view(base.shape)
            weights[name] = base.addcmul(levels, stored[f"{name}.step"].view(-1, 1, 1, 1))
        elif ending == "int8":
            weights[name] = tensor * stored[f"{name}.step"].view(-1, 1, 1, 1)
        elif ending != "step":
            weights[key] = tensor.float()
    normalised = "classifier.parametrizations.weight.original"
    if f"{normalised}0" in weights:  # weight normalisation: length × direction
        length, direction = weights.pop(f"{normalised}0"), weights.pop(f"{normalised}1")
        weights["classifier.weight"] = length * F.normalize(direction, dim=1)
    return weights
