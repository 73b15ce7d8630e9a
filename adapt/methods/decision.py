"""DECISION (Ahmed et al., 2021), a batch at a time: SHOT's loss on a learned blend of sources."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.methods import optimisers, shot, tepla
from adapt.methods.ensemble import Ensemble, Learner
from adapt.methods.outcome import Outcome
from adapt.models import norms
from adapt.models.networks import Model
from adapt.settings import Settings

BLEND_BOLDNESS = 10  # the blend is new, and so learns faster than the sources


@dataclass
class State:
    ensemble: Ensemble
    blend: Tensors

    def add(self, model: Model) -> None:
        self.ensemble.add(model)
        self.blend = _even_blend(self.ensemble)


def _even_blend(ensemble: Ensemble) -> Tensors:
    like = ensemble.learners[0].model.weights["classifier.bias"]
    blend = {"blend": like.new_zeros(len(ensemble.learners))}
    return blend | optimisers.fresh(ensemble.settings.optimiser, blend)


def start(models: Sequence[Model], settings: Settings) -> State:
    ensemble = tepla.start(models, settings)
    return State(ensemble, _even_blend(ensemble))


def step(state: State, images: Tensor) -> Outcome:
    if state.ensemble.restore_by_chance():
        state.blend = _even_blend(state.ensemble)
    return Outcome(**state.ensemble.apply(_update, images, state.blend))


def _shares(blend: Tensor) -> Tensor:
    return F.normalize(blend.sigmoid(), p=1, dim=0)[:, None, None]


def _update(
    learners: Sequence[Learner], images: Tensor, settings: Settings, own: Tensors
) -> Tensors:
    assert settings.rate is not None
    attempts = [learner.attempt(images, norms.Batch(settings.momentum)) for learner in learners]
    scores = torch.stack([attempt.scores for attempt in attempts]).detach().requires_grad_()
    blend = own["blend"].detach().requires_grad_()
    blended = (_shares(blend) * scores).sum(0)
    features = _shares(blend) * torch.stack([attempt.features for attempt in attempts])
    labels = shot.nearest_centres(features.transpose(0, 1).flatten(1), blended.softmax(1))

    # The one loss comes apart, by the chain rule, into a step for each source.
    to_scores, to_blend = torch.autograd.grad(shot.loss(blended, labels), [scores, blend])
    gradient_norms = [
        attempt.descend((attempt.scores * pull).sum(), settings)
        for attempt, pull in zip(attempts, to_scores, strict=True)
    ]
    rate = settings.rate * BLEND_BOLDNESS
    optimisers.descend(settings.optimiser, own, ["blend"], [to_blend], rate)

    votes = torch.stack([learner.predict(images) for learner in learners])
    return {
        "probabilities": (_shares(own["blend"]) * votes.clamp_min(1e-30).log()).sum(0).softmax(1),
        "votes": votes,
        "pseudo_labels": labels,
        "gradient_norms": torch.stack(gradient_norms),
    }
