"""What the stream methods share: a run's own copy of what it adapts in each source model."""

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from adapt.backend import graphs
from adapt.backend.graphs import Tensors
from adapt.methods import optimisers
from adapt.models import norms
from adapt.models.networks import Model, source_features, source_scores
from adapt.models.norms import Norm
from adapt.settings import Settings


@dataclass(frozen=True)
class Learner:
    """One source model, seen through one run's tensors."""

    model: Model
    names: tuple[str, ...]  # of the tensors that gradient steps change
    own: Tensors  # those, the running statistics and the optimiser's buffers

    @classmethod
    def fresh(cls, model: Model, names: tuple[str, ...], optimiser: str) -> "Learner":
        layers = norms.layer_names(model.weights)
        statistics = [f"{layer}.{part}" for layer in layers for part in norms.STATISTICS]
        own = {name: model.weights[name].clone() for name in (*names, *statistics)}
        return cls(model, names, own | optimisers.fresh(optimiser, {n: own[n] for n in names}))

    @torch.no_grad()
    def predict(self, images: Tensor, norm: Norm = norms.stored) -> Tensor:
        return source_scores(self.model.layers(self.own, norm), images).softmax(1)

    def attempt(self, images: Tensor, norm: Norm) -> "Attempt":
        parameters = {name: self.own[name].detach().requires_grad_() for name in self.names}
        layers = self.model.layers(self.own | parameters, norm)
        features = source_features(layers, images)
        scores = layers.linear(features, "classifier")
        return Attempt(self, list(parameters.values()), features.detach(), scores)


@dataclass(frozen=True)
class Attempt:
    """A pass that can be learned from."""

    learner: Learner
    parameters: list[Tensor]
    features: Tensor
    scores: Tensor

    @property
    def probabilities(self) -> Tensor:
        return self.scores.detach().softmax(1)

    def descend(
        self, loss: Tensor, settings: Settings, boldness: float | Tensor | None = 1.0
    ) -> Tensor:
        """One step at `boldness` times the rate, or none.

        Returns the paper's gradient norm: the mean 2-norm over the updated tensors.
        """
        assert settings.rate is not None
        gradients = torch.autograd.grad(loss, self.parameters)
        if boldness is not None:
            own, names = self.learner.own, self.learner.names
            optimisers.descend(settings.optimiser, own, names, gradients, settings.rate * boldness)
        return torch.stack(torch._foreach_norm(gradients)).mean()


Update = Callable[..., Tensors]  # of the learners, the images, the settings, options and more state


@dataclass
class Ensemble:
    learners: list[Learner]
    settings: Settings
    chance: random.Random = field(repr=False)

    @classmethod
    def start(
        cls,
        models: Sequence[Model],
        settings: Settings,
        adapted: Callable[[Model], tuple[str, ...]],
    ) -> "Ensemble":
        learners = [Learner.fresh(model, adapted(model), settings.optimiser) for model in models]
        return cls(learners, settings, random.Random(settings.seed))

    def add(self, model: Model) -> None:
        """A source joins in mid-stream."""
        self.learners.append(Learner.fresh(model, self.learners[0].names, self.settings.optimiser))

    def restore_by_chance(self) -> bool:
        if self.chance.random() >= self.settings.restore:
            return False
        optimiser = self.settings.optimiser
        self.learners = [Learner.fresh(old.model, old.names, optimiser) for old in self.learners]
        return True

    @torch.enable_grad()
    def apply(
        self,
        update: Update,
        images: Tensor,
        *more_state: Tensors,
        options: tuple[Hashable, ...] = (),
    ) -> Tensors:
        """`update` on the learners, through a graph where the backend has them."""

        def work(state: Sequence[Tensors], images: Tensor) -> Tensors:
            owns = zip(self.learners, state, strict=False)
            learners = [replace(learner, own=own) for learner, own in owns]
            before = _adapted_values(learners)
            results = update(learners, images, self.settings, *options, *state[len(learners) :])
            moved = (_adapted_values(learners) - before).norm(dim=1) / before.norm(dim=1)
            return results | {"movement": moved.max()}

        models = tuple(learner.model for learner in self.learners)
        key = (update, models, self.settings, options)
        state = [*(learner.own for learner in self.learners), *more_state]
        return graphs.call(models[0].backend, key, work, state, images)


def _adapted_values(learners: Sequence[Learner]) -> Tensor:
    return torch.stack([torch.cat([each.own[name] for name in each.names]) for each in learners])


def batch_norm_parameters(model: Model) -> tuple[str, ...]:
    layers = norms.layer_names(model.weights)
    return tuple(f"{layer}.{part}" for layer in layers for part in norms.AFFINE)


@torch.no_grad()
def votes_of(models: Sequence[Model], images: Tensor, norm: Norm = norms.stored) -> Tensor:
    """S × N × C, from the source weights."""
    return torch.stack([source_scores(m.layers(norm=norm), images).softmax(1) for m in models])
