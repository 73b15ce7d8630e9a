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
from adapt.models.norms import Norm
from adapt.models.source import Source
from adapt.settings import Settings


@dataclass(frozen=True)
class Learner:
    """One source model, seen through one run's tensors."""

    source: Source
    names: tuple[str, ...]  # of the tensors that gradient steps change
    own: Tensors  # those, the running statistics and the optimiser's buffers

    @classmethod
    def fresh(cls, source: Source, names: tuple[str, ...], optimiser: str) -> "Learner":
        layers = source.batch_norms
        statistics = [f"{layer}.{part}" for layer in layers for part in norms.STATISTICS]
        own = {name: source.weights[name].detach().clone() for name in (*names, *statistics)}
        return cls(source, names, own | optimisers.fresh(optimiser, {n: own[n] for n in names}))

    @torch.no_grad()
    def predict(self, images: Tensor, norm: Norm = norms.stored) -> Tensor:
        return self.source.forward(images, self.own, norm)[1].softmax(1)

    def attempt(self, images: Tensor, norm: Norm) -> "Attempt":
        parameters = {name: self.own[name].detach().requires_grad_() for name in self.names}
        features, logits = self.source.forward(images, self.own | parameters, norm)
        return Attempt(self, list(parameters.values()), features.detach(), logits)


@dataclass(frozen=True)
class Attempt:
    """A pass that can be learned from."""

    learner: Learner
    parameters: list[Tensor]
    features: Tensor
    logits: Tensor

    @property
    def probabilities(self) -> Tensor:
        return self.logits.detach().softmax(1)

    def descend(
        self, loss: Tensor, settings: Settings, rate_scale: float | Tensor | None = 1.0
    ) -> Tensor:
        """One step at `rate_scale` times the rate, or none.

        Returns the paper's gradient norm: the mean 2-norm over the updated tensors.
        """
        assert settings.rate is not None
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        if rate_scale is not None:
            own, names = self.learner.own, self.learner.names
            optimisers.descend(
                settings.optimiser, own, names, gradients, settings.rate * rate_scale
            )
        return torch.stack(torch._foreach_norm(gradients)).mean()


Update = Callable[..., Tensors]  # of the learners, the images, the settings, options and more state


@dataclass
class Ensemble:
    learners: list[Learner]
    settings: Settings
    chance: random.Random = field(repr=False)
    adapts_heads: bool  # the scales and shifts after the backbone too

    @classmethod
    def start(
        cls, sources: Sequence[Source], settings: Settings, adapts_heads: bool = True
    ) -> "Ensemble":
        ensemble = cls([], settings, random.Random(settings.seed), adapts_heads)
        for source in sources:
            ensemble.add(source)
        return ensemble

    def add(self, source: Source) -> None:
        names = source.scales_and_shifts(self.adapts_heads)
        self.learners.append(Learner.fresh(source, names, self.settings.optimiser))

    def restore_by_chance(self) -> bool:
        if self.chance.random() >= self.settings.restore:
            return False
        optimiser = self.settings.optimiser
        self.learners = [Learner.fresh(old.source, old.names, optimiser) for old in self.learners]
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
            pairs = zip(_adapted_values(learners), before, strict=True)
            moved = [now.dist(old) / old.norm().clamp_min(1) for now, old in pairs]
            return results | {"movement": torch.stack(moved).max()}

        sources = tuple(learner.source for learner in self.learners)
        key = (update, sources, self.settings, options)
        state = [*(learner.own for learner in self.learners), *more_state]
        return graphs.call(sources[0].backend, key, work, state, images)


def learners_of(state: object) -> list[Learner]:
    """Of any method's state. One that takes no gradient steps has none."""
    ensemble = getattr(state, "ensemble", state)
    return ensemble.learners if isinstance(ensemble, Ensemble) else []


def _adapted_values(learners: Sequence[Learner]) -> list[Tensor]:
    return [torch.cat([each.own[name].flatten() for name in each.names]) for each in learners]


@torch.no_grad()
def votes_of(sources: Sequence[Source], images: Tensor, norm: Norm = norms.stored) -> Tensor:
    """S × N × C, from the source weights."""
    return torch.stack([source.forward(images, norm=norm)[1].softmax(1) for source in sources])
