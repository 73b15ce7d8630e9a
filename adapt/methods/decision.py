"""DECISION (Ahmed et al., 2021), a batch at a time: SHOT's loss on a learned blend of sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.methods import optimisers, shot, tepla
from adapt.methods.ensemble import Ensemble, Learner
from adapt.methods.method import register
from adapt.methods.outcome import Outcome
from adapt.models import norms
from adapt.models.source import Source
from adapt.settings import Settings

BLEND_RATE_SCALE = 10  # the blend is new, and so learns faster than the sources


@dataclass
class State:
    ensemble: Ensemble
    blend: Tensors

    def add(self, source: Source) -> None:
        self.ensemble.add(source)
        self.blend = _even_blend(self.ensemble)


def _even_blend(ensemble: Ensemble) -> Tensors:
    blend = {"blend": ensemble.learners[0].own["steps"].new_zeros(len(ensemble.learners))}
    return blend | optimisers.fresh(ensemble.settings.optimiser, blend)


def start(sources: Sequence[Source], settings: Settings) -> State:
    ensemble = tepla.start(sources, settings)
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
    logits = torch.stack([attempt.logits for attempt in attempts]).detach().requires_grad_()
    blend = own["blend"].detach().requires_grad_()
    blended = (_shares(blend) * logits).sum(0)
    features = [share * each.features for share, each in zip(_shares(blend), attempts, strict=True)]
    labels = shot.nearest_centres(torch.cat(features, 1), blended.softmax(1))

    # The one loss comes apart, by the chain rule, into a step for each source.
    to_logits, to_blend = torch.autograd.grad(shot.loss(blended, labels), [logits, blend])
    gradient_norms = [
        attempt.descend((attempt.logits * pull).sum(), settings)
        for attempt, pull in zip(attempts, to_logits, strict=True)
    ]
    rate = settings.rate * BLEND_RATE_SCALE
    optimisers.descend(settings.optimiser, own, ["blend"], [to_blend], rate)

    votes = torch.stack([learner.predict(images) for learner in learners])
    return {
        "probabilities": (_shares(own["blend"]) * votes.clamp_min(1e-30).log()).sum(0).softmax(1),
        "votes": votes,
        "pseudo_labels": labels,
        "gradient_norms": torch.stack(gradient_norms),
    }


register(
    replace(
        tepla.TEPLA,
        name="decision",
        title="DECISION",
        summary="As SHOT, but on one blend of the sources, whose shares are learned too.",
        start=start,
        step=step,
        is_advanced=True,
        diagram="batch blend centres shot-loss descend blended-answer",
        place=15,
    )
)
