"""Whose statistics a BatchNorm layer normalises by. Most methods differ mainly in this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = Mapping[str, Tensor]

EPSILON = 1e-5
AFFINE = ("weight", "bias")
STATISTICS = ("running_mean", "running_var")


class Norm(Protocol):
    def __call__(
        self, x: Tensor, weights: Weights, layer: str, epsilon: float = EPSILON
    ) -> Tensor: ...


def layer_names(weights: Weights) -> list[str]:
    return [key.removesuffix(".running_mean") for key in weights if key.endswith(".running_mean")]


def tensors(weights: Weights, layer: str) -> list[Tensor]:
    """Mean, variance, scale and shift."""
    return [weights[f"{layer}.{part}"] for part in STATISTICS + AFFINE]


def stored(x: Tensor, weights: Weights, layer: str, epsilon: float = EPSILON) -> Tensor:
    """The running statistics: PyTorch's eval mode."""
    mean, variance, scale, shift = tensors(weights, layer)
    return F.batch_norm(x, mean, variance, scale, shift, eps=epsilon)


@dataclass(frozen=True)
class Batch:
    """The batch's statistics, as in train mode. A momentum moves the running ones in place."""

    momentum: float = 0.0
    layers: tuple[str, ...] | None = None  # only in these; None is all

    def __call__(self, x: Tensor, weights: Weights, layer: str, epsilon: float = EPSILON) -> Tensor:
        has_no_variance = x.numel() == x.shape[1]  # one value for each channel
        if has_no_variance or (self.layers is not None and layer not in self.layers):
            return stored(x, weights, layer, epsilon)
        mean, variance, scale, shift = tensors(weights, layer)
        if not self.momentum:  # the running statistics may be the shared ones
            return F.batch_norm(x, None, None, scale, shift, True, eps=epsilon)
        return F.batch_norm(x, mean, variance, scale, shift, True, self.momentum, epsilon)


def own_statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each picture's mean and variance: N × C."""
    mean = x.mean((2, 3))  # torch.var_mean is ten times slower on a CPU
    return mean, (x.square().mean((2, 3)) - mean.square()).clamp_min(0)


@dataclass(frozen=True)
class OwnMixedIn:
    """(1 − share) × stored + share × each picture's own, so no picture affects another."""

    share: float | Tensor  # or N × 1, one for each picture
    into_batch: bool = False  # for training: the batch's statistics stand in for the stored ones

    def __call__(self, x: Tensor, weights: Weights, layer: str, epsilon: float = EPSILON) -> Tensor:
        if x.ndim != 4:
            return stored(x, weights, layer, epsilon)
        exact = x.float()
        own_mean, own_variance = own_statistics(exact)
        mean, variance, scale, shift = tensors(weights, layer)
        if self.into_batch:
            mean, variance = own_mean.mean(0), own_variance.mean(0) + own_mean.var(0, correction=0)
        scale = scale * (variance.lerp(own_variance, self.share) + epsilon).rsqrt()
        shift = shift - mean.lerp(own_mean, self.share) * scale
        return torch.addcmul(shift[..., None, None], exact, scale[..., None, None]).to(x.dtype)
