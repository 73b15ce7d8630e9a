"""T3A (Iwasawa and Matsuo, 2021) on each source: the classifier gives way to class templates.

A class's template is the mean feature of the pictures that the source was surest belong to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.methods.outcome import Outcome
from adapt.models.networks import Model, source_features
from adapt.settings import Settings

KEPT = 100  # for each class


@dataclass
class State:
    supports: dict[Model, Tensor] = field(default_factory=dict)

    def add(self, model: Model) -> None:
        self.supports[model] = model.weights["classifier.weight"]


def start(models: Sequence[Model], settings: Settings) -> State:
    state = State()
    for model in models:
        state.add(model)
    return state


@torch.no_grad()
def step(state: State, images: Tensor) -> Outcome:
    def vote(model: Model) -> Tensor:
        layers = model.layers()
        features = source_features(layers, images)
        supports = torch.cat([state.supports[model], features])
        probabilities = layers.linear(supports, "classifier").softmax(1)
        surest_first = torch.special.entr(probabilities).sum(1).argsort(stable=True)
        members = F.one_hot(probabilities[surest_first].argmax(1), probabilities.shape[1])
        is_kept = (members.cumsum(0) * members).sum(1) <= KEPT
        state.supports[model] = supports = supports[surest_first[is_kept]]
        templates = F.normalize(members[is_kept].float().T @ F.normalize(supports))
        return (features @ templates.T).softmax(1)

    votes = torch.stack([vote(model) for model in state.supports])
    return Outcome(votes.mean(0), votes)
