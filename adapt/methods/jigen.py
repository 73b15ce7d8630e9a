"""JiGen with GeOS's one-sample steps. Its puzzle head is on the backbone, so all of that learns."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.methods import geos, optimisers
from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome
from adapt.models import norms, puzzles
from adapt.models.family import Family
from adapt.models.networks import Model, ges_logits
from adapt.models.resnet import pool
from adapt.settings import Settings

PUZZLE_WEIGHT = 0.7


@dataclass(frozen=True)
class State:
    model: Model
    settings: Settings


def start(models: Sequence[Model], settings: Settings) -> State:
    return State(models[0], settings)


def step(state: State, images: Tensor) -> Outcome:
    answers, movements = zip(*(_adapted(state, image) for image in images.split(1)), strict=True)
    return Outcome(torch.cat(answers), movement=torch.stack(movements).max())


@torch.enable_grad()
def _adapted(state: State, image: Tensor) -> tuple[Tensor, Tensor]:
    """The answer, and how far any kernel has moved, over its size."""
    model, settings = state.model, state.settings
    assert settings.rate is not None
    learning = [name for name in model.weights if name.startswith(("backbone.", "puzzle."))]
    names = [name for name in learning if not name.endswith(norms.STATISTICS)]
    own = {name: model.weights[name].clone() for name in names}
    own |= optimisers.fresh(geos.OPTIMISER, own)
    answers = torch.arange(puzzles.count(model), device=image.device)
    scrambles = puzzles.pose(model, image, answers)[0]
    for _ in range(settings.iterations):
        parameters = {name: own[name].detach().requires_grad_() for name in names}
        layers = model.layers(parameters, norms.Batch())
        logits = layers.linear(pool(layers.backbone(scrambles)), "puzzle")
        geos.descend(PUZZLE_WEIGHT * F.cross_entropy(logits, answers), parameters, own, settings)
    with torch.no_grad():
        kernels = [(own[name], model.weights[name]) for name in names if own[name].ndim == 4]
        moved = torch.stack([now.dist(before) / before.norm() for now, before in kernels])
        return ges_logits(model.layers(own), image).softmax(1), moved.max()


register(
    Method(
        "jigen-os",
        "JiGen with one-sample steps",
        "The whole backbone learns from this picture's puzzles. It needs a JiGen pack.",
        start,
        step,
        family=Family.ONE_PICTURE,
        is_advanced=True,
        variants=("jigen",),
        rate=1e-3,
        wildest_movement=0.24,
        settings=("rate", "iterations"),
        diagram="scramble backbone-step classify-plain",
        place=12,
    )
)
