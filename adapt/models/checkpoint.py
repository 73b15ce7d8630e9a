"""Checkpoint files: safetensors, with convolutions stored as small differences from ImageNet."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from adapt.errors import Refusal
from adapt.models import jigsaw
from adapt.models.family import Family
from adapt.models.manifest import Manifest
from adapt.models.networks import WIDTHS, head_shapes
from adapt.models.norms import Weights

# Row b holds the four 2-bit codes of byte b, lowest bits first, centred on zero.
_LEVELS = (torch.arange(256)[:, None] >> torch.arange(0, 8, 2) & 3) - 1.5
LENGTH, DIRECTION = (f"classifier.parametrizations.weight.original{n}" for n in (0, 1))


def read_backbone(path: Path) -> dict[str, Tensor]:
    tensors = _read(path)
    return {f"backbone.{key}": tensors[key] for key in tensors if not key.startswith("fc.")}


def read_checkpoint(
    path: Path, imagenet: Weights, family: Family, manifest: Manifest
) -> dict[str, Tensor]:
    """Float32 weights, with exactly the keys and shapes of the network."""
    try:
        weights = decode(_read(path), imagenet)
    except (KeyError, RuntimeError) as error:
        raise Refusal(f"The compressed tensors of {path.name} do not fit its backbone.") from error
    expected = {key: tuple(tensor.shape) for key, tensor in imagenet.items()}
    puzzles = weights.get("puzzle.bias", torch.empty(0)).numel()
    width = WIDTHS[manifest.backbone.architecture]
    expected |= head_shapes(family, manifest.variant, width, len(manifest.classes), puzzles)
    for key in sorted(expected.keys() | weights.keys()):
        if key not in weights:
            raise Refusal(f"{path.name} lacks the tensor {key}.")
        if key not in expected:
            raise Refusal(f"{path.name} holds the unknown tensor {key}.")
        if (shape := tuple(weights[key].shape)) != expected[key]:
            raise Refusal(f"In {path.name}, {key} has shape {shape} and not {expected[key]}.")
        if not weights[key].sum().isfinite():
            raise Refusal(f"In {path.name}, {key} holds numbers that are not finite.")
    if "permutations" in expected:
        _checked_permutations(weights, path)
    return {key: weights[key] for key in expected}


def read_permutations(path: Path) -> list[list[int]]:
    return _checked_permutations(_read(path), path)


def _checked_permutations(weights: Weights, path: Path) -> list[list[int]]:
    rows = weights.get("permutations")
    if rows is None or rows.shape[1:] != (9,) or not jigsaw.are_permutations(rows):
        raise Refusal(f"{path.name} holds no permutations that each use all nine tiles.")
    return rows.int().tolist()


def encode(weights: Weights, imagenet: Weights, compress: bool) -> dict[str, Tensor]:
    """Convolutions go to float16, or with `compress` to two bits. Unchanged ones lose nothing."""
    stored = {}
    for name, tensor in weights.items():
        tensor = tensor.detach().cpu().contiguous()
        if tensor.ndim < 4:
            stored[name] = tensor.clone()
        elif name in imagenet and (compress or torch.equal(tensor, imagenet[name])):
            rows = (tensor - imagenet[name]).flatten(1)
            spread = rows.square().mean(1, keepdim=True).sqrt().clamp_min(1e-20)
            codes = (rows / spread + 1.5).round().clamp(0, 3)
            along = (rows * (codes - 1.5)).sum(1).clamp_min(1e-20)
            packed = codes.reshape(-1, 4).int() << torch.arange(0, 8, 2)
            stored[f"{name}.delta2"] = packed.sum(1).to(torch.uint8)
            stored[f"{name}.step"] = rows.square().sum(1) / along
        elif compress:
            step = tensor.flatten(1).abs().amax(1).clamp_min(1e-20) / 127
            stored[f"{name}.int8"] = (tensor / step.view(-1, 1, 1, 1)).round().to(torch.int8)
            stored[f"{name}.step"] = step
        else:
            stored[name] = tensor.half()
    return stored


def _read(path: Path) -> dict[str, Tensor]:
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise Refusal(f"{path.name} is not a safetensors file.") from error
    return {key: tensors[key] for key in tensors if not key.endswith(".num_batches_tracked")}


def decode(stored: dict[str, Tensor], imagenet: Weights) -> dict[str, Tensor]:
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
    return with_plain_classifier(weights)


def with_plain_classifier(weights: Weights) -> dict[str, Tensor]:
    """Undoes weight normalisation, if there is any."""
    plain = dict(weights)
    if LENGTH in plain:
        plain["classifier.weight"] = plain.pop(LENGTH) * F.normalize(plain.pop(DIRECTION), dim=1)
    return plain


def with_normalised_classifier(weights: Weights) -> dict[str, Tensor]:
    """The same classifier, as a direction and a length for each class."""
    split = dict(weights)
    rows = split.pop("classifier.weight")
    return split | {DIRECTION: rows, LENGTH: rows.norm(dim=1, keepdim=True)}
