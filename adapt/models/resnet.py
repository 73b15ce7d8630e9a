"""ResNet-18 and ResNet-50 over torchvision's key names.

The weights are an argument and not a module's attributes, so that many runs can share the
convolutions while each brings its own BatchNorm tensors.
"""

from dataclasses import dataclass, replace
from itertools import count, takewhile

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend import Backend
from adapt.models import norms
from adapt.models.norms import Norm, Weights


@dataclass(frozen=True)
class Layers:
    backend: Backend
    weights: Weights
    norm: Norm = norms.stored

    def backbone(self, images: Tensor) -> Tensor:
        """N × 3 × 224 × 224 -> N × C × 7 × 7."""
        x = self._stem(images)
        for stage in range(1, 5):
            names = (f"backbone.layer{stage}.{index}" for index in count())
            blocks = takewhile(lambda name: f"{name}.conv1.weight" in self.weights, names)
            for index, name in enumerate(blocks):
                x = self.block(x, name, stride=2 if stage > 1 and index == 0 else 1)
        return x

    def block(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        is_bottleneck = f"{name}.conv3.weight" in self.weights
        strides = (1, stride, 1) if is_bottleneck else (stride, 1)
        out = x
        for number, step in enumerate(strides, 1):
            out = self._unit(out, f"{name}.conv{number}", f"{name}.bn{number}", step)
            if number < len(strides):
                out = out.relu_()
        if f"{name}.downsample.0.weight" in self.weights:
            x = self._unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return out.add_(x).relu_()

    def linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _stem(self, images: Tensor) -> Tensor:
        """Convolution, BatchNorm, ReLU and pool.

        A maximum commutes with a positive scale, a shift and ReLU, so these come after the pool.
        Autograd then keeps nothing of the largest map in the network.
        """
        scale, shift = self.weights["backbone.bn1.weight"], self.weights["backbone.bn1.bias"]
        sign = torch.where(scale < 0, -1.0, 1.0)
        signs_only = {"backbone.bn1.weight": sign, "backbone.bn1.bias": torch.zeros_like(shift)}
        layers = replace(self, weights={**self.weights, **signs_only})
        x = F.max_pool2d(layers._unit(images, "backbone.conv1", "backbone.bn1", stride=2), 3, 2, 1)
        scaled = torch.addcmul(shift[:, None, None], x, (scale * sign)[:, None, None])
        return scaled.to(x.dtype).relu_()

    def _unit(self, x: Tensor, convolution: str, layer: str, stride: int) -> Tensor:
        kernel = self.weights[f"{convolution}.weight"]
        if self.norm is norms.stored and not torch.is_grad_enabled() and x.numel() > kernel.numel():
            # Scaling the kernel is cheaper than scaling the larger activations.
            mean, variance, scale, shift = norms.tensors(self.weights, layer)
            scale = scale * (variance + norms.EPSILON).rsqrt()
            kernel = kernel * scale[:, None, None, None]
            return self.backend.convolve(x, kernel, shift - mean * scale, stride)
        return self.norm(self.backend.convolve(x, kernel, stride=stride), self.weights, layer)


def pool(feature_map: Tensor) -> Tensor:
    return feature_map.float().mean((2, 3))
