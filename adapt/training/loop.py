"""The one training loop. It changes a model's weights in place, and can go on after a kill.

Every random choice follows from the seed and the step's number, so a resumed training gives the
same weights as one that was never stopped.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from tqdm import tqdm

from adapt.errors import Refusal
from adapt.files import write_whole
from adapt.models import norms
from adapt.models.networks import Model
from adapt.training.recipes import Recipe

SAVE_EVERY = 60  # seconds


@dataclass(frozen=True)
class Task:
    examples: int
    layers: tuple[str, ...]  # the starts of the names of the tensors that change
    # For some examples. Each loss is differentiated before the next is computed, to save memory.
    losses: Callable[[Tensor, torch.Generator], "Losses"]
    validate: Callable[[], float]  # higher is better; never by a target's labels


Losses = Sequence[Callable[[], Tensor]]


def fit(model: Model, task: Task, recipe: Recipe, seed: int, progress: Path) -> None:
    """Leaves the best, or the mean, of the second half of training in `model`."""
    own = {n: t for n, t in model.weights.items() if n.startswith(task.layers) and "." in n}
    parameters = {n: t.requires_grad_() for n, t in own.items() if not n.endswith(norms.STATISTICS)}
    optimiser = _optimiser(parameters, recipe)
    rates = [group["lr"] for group in optimiser.param_groups]
    per_epoch = math.ceil(task.examples / recipe.batch_size)
    total, saved_at = recipe.epochs * per_epoch, time.monotonic()
    start, best_score, best = _restore(progress, own, optimiser)

    with tqdm(desc=model.name, total=total, initial=start, unit="step", mininterval=1) as bar:
        for step in range(start, total):
            epoch, place = divmod(step, per_epoch)
            order = torch.randperm(task.examples, generator=_generator(seed, epoch, 0))
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * recipe.slowing(step / total)
            optimiser.zero_grad()
            batch = order.tensor_split(per_epoch)[place]
            for loss in task.losses(batch, _generator(seed, step, 1)):
                (value := loss()).backward()
                if not value.isfinite():
                    raise Refusal(f"The training of {model.name} diverged: try another recipe.")
            optimiser.step()
            if recipe.averages:
                best = _averaged(best, own, step + 1 - total // 2)
            elif place == per_epoch - 1 and 2 * (epoch + 1) > recipe.epochs:
                with torch.no_grad():
                    score = task.validate()
                if score >= best_score:
                    best_score, best = score, {n: t.detach().clone() for n, t in own.items()}
                bar.set_postfix_str(f"best validation {best_score:.1%}", refresh=False)
            bar.update()
            if time.monotonic() - saved_at >= SAVE_EVERY:
                _save(progress, own, optimiser, step + 1, best_score, best)
                saved_at = time.monotonic()
    for name, tensor in own.items():
        tensor.requires_grad_(False).copy_(best[name]).grad = None


@torch.no_grad()
def _averaged(mean: dict[str, Tensor], own: dict[str, Tensor], count: int) -> dict[str, Tensor]:
    if count == 1:
        return {name: tensor.clone() for name, tensor in own.items()}
    return {name: tensor.lerp_(own[name], 1 / count) for name, tensor in mean.items()}


def _generator(*numbers: int) -> torch.Generator:
    return torch.Generator().manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def _optimiser(parameters: dict[str, Tensor], recipe: Recipe) -> torch.optim.Optimizer:
    fast = [t for name, t in parameters.items() if name.startswith(recipe.fast_layers)]
    slow = [t for name, t in parameters.items() if not name.startswith(recipe.fast_layers)]
    groups = [{"params": slow, "lr": recipe.rate}, {"params": fast, "lr": recipe.fast_rate}]
    if recipe.optimiser == "adam":
        return torch.optim.Adam(groups, weight_decay=recipe.weight_decay)
    is_nesterov = recipe.optimiser == "nesterov"
    return torch.optim.SGD(
        groups, momentum=0.9, weight_decay=recipe.weight_decay, nesterov=is_nesterov
    )


def _save(
    path: Path,
    own: dict[str, Tensor],
    optimiser: torch.optim.Optimizer,
    step: int,
    best_score: float,
    best: dict[str, Tensor],
) -> None:
    parts = {"own": own, "best": best} | optimiser.state_dict()["state"]
    flat = {f"{part}/{name}": t for part, tensors in parts.items() for name, t in tensors.items()}
    flat["loop/counters"] = torch.tensor([step, best_score], dtype=torch.float64)
    write_whole(path, save({name: t.detach().cpu().contiguous() for name, t in flat.items()}))


def _restore(
    path: Path, own: dict[str, Tensor], optimiser: torch.optim.Optimizer
) -> tuple[int, float, dict[str, Tensor]]:
    if not path.exists():
        return 0, -math.inf, {}
    parts: dict[str, dict[str, Tensor]] = {}
    for key, tensor in load_file(path).items():
        part, name = key.split("/")
        parts.setdefault(part, {})[name] = tensor.clone()
    for name, tensor in own.items():
        tensor.detach().copy_(parts["own"][name])
    state = {int(part): buffers for part, buffers in parts.items() if part.isdigit()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    step, best_score = parts["loop"]["counters"].tolist()
    best = {n: torch.empty_like(own[n]).copy_(t) for n, t in parts.get("best", {}).items()}
    return int(step), best_score, best
