"""3×3 convolution with 9 products for 7 rows, where the direct form needs 21.

This is Winograd's F(7, 3) along the height (Lavin and Gray, 2016); the width stays an ordinary
1×3 convolution. Every ResNet map is a multiple of 7 rows high at 224 px, and of 4 at 256 px, where
F(4, 3) serves. In float32 the result differs from the direct form by about 1e-4 of its scale.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight


class _Transforms:
    """For tiles of `rows` rows, which become rows + 2 points."""

    def __init__(self, rows: int) -> None:
        finite = torch.tensor([0, 1, -1, 2, -2, 0.5, -0.5, 0.25], dtype=torch.float64)[: rows + 1]

        def powers(count: int) -> Tensor:  # evaluates a polynomial at those points and infinity
            return torch.cat([finite[:, None] ** torch.arange(count), torch.eye(count)[-1:]])

        self.rows, self.kernel, self.output = rows, powers(3).float(), powers(rows).float()
        whole = torch.linalg.inv(powers(rows + 2)).T.float()
        self.input = whole[:, 1:-1].contiguous()
        # The rows above and below a tile reach only the first and the last point.
        self.above, self.below = float(whole[0, 0]), float(whole[-1, -1])


_TILINGS = (_Transforms(7), _Transforms(4))


def _tiling(x: Tensor) -> _Transforms | None:
    return next((tiling for tiling in _TILINGS if x.shape[2] % tiling.rows == 0), None)


def fits(x: Tensor) -> bool:
    return _tiling(x) is not None


def _spread(matrix: Tensor, x: Tensor) -> Tensor:
    """(N, C, tiles × rows, W) -> (points, N, C, tiles, W), channels last."""
    count, channels, _, width = x.shape
    tiles = x.permute(0, 2, 3, 1).reshape(-1, matrix.shape[1], width * channels)
    # One product: a batched one into a strided result would run tile by tile, on one thread.
    points = matrix @ tiles.transpose(0, 1).flatten(1)
    return points.view(len(matrix), count, -1, width, channels).permute(0, 1, 4, 2, 3)


def _gather(matrix: Tensor, points: list[Tensor]) -> Tensor:
    """The adjoint of `_spread`."""
    count, channels, _, width = points[0].shape
    tiles = torch.stack([p.permute(0, 2, 3, 1).reshape(-1, width * channels) for p in points], 1)
    out = torch.empty(
        (count, channels, points[0].shape[2] * matrix.shape[1], width),
        memory_format=torch.channels_last,
    )
    rows = out.permute(0, 2, 3, 1).view(len(tiles), -1, width * channels)
    torch.bmm(matrix.T.contiguous().expand(len(tiles), -1, -1), tiles, out=rows)
    return out


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, t: _Transforms) -> Tensor:
        ctx.transforms = t
        inputs, kernels = _spread(t.input, x), _spread(t.kernel, weight)
        inputs[0, :, :, 1:].add_(x[:, :, t.rows - 1 : -1 : t.rows], alpha=t.above)
        inputs[-1, :, :, :-1].add_(x[:, :, t.rows :: t.rows], alpha=t.below)
        # The kernels are three times the weight's size, and quick to make again.
        ctx.save_for_backward(inputs if ctx.needs_input_grad[1] else None, weight)
        products = [F.conv2d(i, k, padding=(0, 1)) for i, k in zip(inputs, kernels, strict=True)]
        return _gather(t.output, products)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (inputs, weight), t = ctx.saved_tensors, ctx.transforms
        outputs, kernels = _spread(t.output, gradients[0]), _spread(t.kernel, weight)
        to_x = to_weight = None
        if ctx.needs_input_grad[0]:
            parts = [
                F.conv_transpose2d(o, k, padding=(0, 1))
                for o, k in zip(outputs, kernels, strict=True)
            ]
            to_x = _gather(t.input, parts)
            to_x[:, :, t.rows - 1 : -1 : t.rows].add_(parts[0][:, :, 1:], alpha=t.above)
            to_x[:, :, t.rows :: t.rows].add_(parts[-1][:, :, :-1], alpha=t.below)
        if ctx.needs_input_grad[1]:
            parts = [
                conv2d_weight(i, kernels.shape[1:], o, padding=(0, 1))
                for i, o in zip(inputs, outputs, strict=True)
            ]
            to_weight = _gather(t.kernel, parts)
        return to_x, to_weight, None


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    return _Convolution.apply(x, weight, _tiling(x))
