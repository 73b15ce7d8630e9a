"""Adam and SGD with all their state in a dictionary of tensors, so that it can be copied in and
out of a CUDA graph and pickled. The arithmetic is torch.optim's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from adapt.backend.graphs import Tensors

_BETAS, _EPSILON, _MOMENTUM = (0.9, 0.999), 1e-8, 0.9
_BUFFERS = {"adam": ("mean", "square"), "sgd-momentum": ("mean",), "sgd": ()}


def fresh(optimiser: str, parameters: Tensors) -> Tensors:
    buffers = {
        f"{name}/{buffer}": torch.zeros_like(tensor)
        for buffer in _BUFFERS[optimiser]
        for name, tensor in parameters.items()
    }
    return buffers | {"steps": next(iter(parameters.values())).new_zeros(())}


@torch.no_grad()
def descend(
    optimiser: str,
    own: Tensors,
    names: Sequence[str],
    gradients: Sequence[Tensor],
    rate: float | Tensor,
) -> None:
    """One step on `own[name]` for each name. `own` also holds the buffers made by `fresh`."""
    buffers = [[own[f"{name}/{buffer}"] for name in names] for buffer in _BUFFERS[optimiser]]
    steps, directions = own["steps"].add_(1), list(gradients)
    if optimiser == "sgd-momentum":
        torch._foreach_mul_(buffers[0], _MOMENTUM)
        torch._foreach_add_(buffers[0], directions)
        directions = buffers[0]
    elif optimiser == "adam":
        means, squares = buffers
        torch._foreach_lerp_(means, directions, 1 - _BETAS[0])
        torch._foreach_lerp_(squares, torch._foreach_mul(directions, directions), 1 - _BETAS[1])
        scales = torch._foreach_sqrt(torch._foreach_div(squares, 1 - _BETAS[1] ** steps))
        torch._foreach_add_(scales, _EPSILON)
        torch._foreach_mul_(scales, 1 - _BETAS[0] ** steps)
        directions = list(torch._foreach_div(means, scales))
    if isinstance(rate, Tensor):
        directions, rate = list(torch._foreach_mul(directions, rate)), 1.0
    torch._foreach_add_([own[name] for name in names], directions, alpha=-rate)
