"""Tent on one picture, as a batch of its own. Its statistics then remove the class with the style,
which is what GeOS avoids."""

from collections.abc import Sequence

import torch
from torch import Tensor

from adapt.methods import geos, geos_plus, optimisers, tent
from adapt.methods.geos import step
from adapt.methods.method import Method, register
from adapt.models import norms
from adapt.models.family import Family
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES
from adapt.models.networks import Model, ges_class_map, scales_and_shifts
from adapt.models.resnet import pool
from adapt.settings import Settings


class Episode(geos.Episode):
    def __init__(self, state: geos.State, images: Tensor) -> None:
        super().__init__(state, images)
        names = scales_and_shifts(state.model, "backbone.")
        self._scales = {name: state.model.weights[name].clone() for name in names}
        self._own |= self._scales | optimisers.fresh("adam", self._scales)

    @torch.enable_grad()
    def learn(self) -> None:
        model, rate = self.state.model, self.state.settings.rate
        assert rate is not None
        parameters = {name: own.detach().requires_grad_() for name, own in self._scales.items()}
        features = model.layers(parameters, norms.Batch()).backbone(self.images)
        logits = model.layers().linear(pool(ges_class_map(model.layers(), features)), "classifier")
        gradients = torch.autograd.grad(tent.entropy(logits), list(parameters.values()))
        optimisers.descend("adam", self._own, list(parameters), gradients, rate)
        self._whole = None

    def movement(self) -> Tensor:
        weights = self.state.model.weights
        before = torch.cat([weights[name] for name in self._scales])
        return torch.cat(list(self._scales.values())).dist(before) / before.norm()


def start(models: Sequence[Model], settings: Settings) -> geos.State:
    recipe = geos.Recipe(norms.Batch(), geos_plus.RECIPE.puzzles, (), episode=Episode)
    return geos.start(models, settings, recipe)


register(
    Method(
        "ges-tent",
        "Tent, one picture",
        "The picture is a batch of its own, whose statistics remove its class along with its "
        "style.",
        start,
        step,
        family=Family.ONE_PICTURE,
        variants=WITH_AUXILIARY_PUZZLES,
        rate=1e-3,
        settings=("rate", "iterations"),
        diagram="picture-statistics own-entropy classify",
        place=8,
    )
)
