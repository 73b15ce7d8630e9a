"""Whose statistics a BatchNorm layer normalises by. Most methods differ mainly in this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = Mapping[str, Tensor]
Norm = Callable[[Tensor, Weights, str], Tensor]  # (activations, weights, layer name)

EPSILON = 1e-5
AFFINE = ("weight", "bias")
STATISTICS = ("running_mean", "running_var")


def layer_names(weights: Weights) -> list[str]:
    return [key.removesuffix(".running_mean") for key in weights if key.endswith(".running_mean")]


def tensors(weights: Weights, layer: str) -> list[Tensor]:
    """Mean, variance, scale and shift."""
    return [weights[f"{layer}.{part}"] for part in STATISTICS + AFFINE]


def stored(x: Tensor, weights: Weights, layer: str) -> Tensor:
    """The running statistics: PyTorch's eval mode."""
    mean, variance, scale, shift = tensors(weights, layer)
    return F.batch_norm(x, mean, variance, scale, shift, eps=EPSILON)


@dataclass(frozen=True)
class Batch:
    """The batch's statistics, as in train mode. A momentum moves the running ones in place."""

    momentum: float = 0.0

    def __call__(self, x: Tensor, weights: Weights, layer: str) -> Tensor:
        if x.numel() == x.shape[1]:  # one value for each channel has no variance
            return stored(x, weights, layer)
        mean, variance, scale, shift = tensors(weights, layer)
        if not self.momentum:  # the running statistics may be the shared ones
            return F.batch_norm(x, None, None, scale, shift, True, eps=EPSILON)
        return F.batch_norm(x, mean, variance, scale, shift, True, self.momentum, EPSILON)


def own_statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each picture's mean and variance: N × C."""
    mean = x.mean((2, 3))  # torch.var_mean is ten times slower on a CPU
    return mean, (x.square().mean((2, 3)) - mean.square()).clamp_min(0)


@dataclass(frozen=True)
class OwnMixedIn:
    """(1 − share) × stored + share × each picture's own, so no picture affects another."""

    share: float | Tensor  # or N × 1, one for each picture
    into_batch: bool = False  # for training: the batch's statistics stand in for the stored ones

    def __call__(self, x: Tensor, weights: Weights, layer: str) -> Tensor:
        if x.ndim == 2:
            return stored(x, weights, layer)
        exact = x.float()
        own_mean, own_variance = own_statistics(exact)
        mean, variance, scale, shift = tensors(weights, layer)
        if self.into_batch:
            mean, variance = own_mean.mean(0), own_variance.mean(0) + own_mean.var(0, correction=0)
        scale = scale * (variance.lerp(own_variance, self.share) + EPSILON).rsqrt()
        shift = shift - mean.lerp(own_mean, self.share) * scale
        return torch.addcmul(shift[..., None, None], exact, scale[..., None, None]).to(x.dtype)
