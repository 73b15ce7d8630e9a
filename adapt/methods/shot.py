"""SHOT (Liang et al., 2020) on each source by itself, a batch at a time.

Answers should be sure one by one and varied together, and agree with the nearest class centre.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.methods.ensemble import Ensemble, Learner
from adapt.methods.method import register
from adapt.methods.outcome import Outcome
from adapt.methods.tepla import TEPLA, start
from adapt.models import norms
from adapt.settings import Settings

LABEL_WEIGHT = 0.3


def step(ensemble: Ensemble, images: Tensor) -> Outcome:
    ensemble.restore_by_chance()
    return Outcome(**ensemble.apply(_update, images))


def _update(learners: Sequence[Learner], images: Tensor, settings: Settings) -> Tensors:
    def adapt(learner: Learner) -> tuple[Tensor, Tensor]:
        attempt = learner.attempt(images, norms.Batch(settings.momentum))
        labels = nearest_centres(attempt.features, attempt.probabilities)
        return attempt.descend(loss(attempt.logits, labels), settings), learner.predict(images)

    results = learners[0].source.backend.each(adapt, learners)
    gradient_norms, votes = (torch.stack(column) for column in zip(*results, strict=True))
    return {"probabilities": votes.mean(0), "votes": votes, "gradient_norms": gradient_norms}


def loss(logits: Tensor, labels: Tensor) -> Tensor:
    probabilities = logits.softmax(1)
    unsureness = -(probabilities * logits.log_softmax(1)).sum(1).mean()
    variety = torch.special.entr(probabilities.mean(0) + 1e-5).sum()
    return unsureness - variety + LABEL_WEIGHT * F.cross_entropy(logits, labels)


@torch.no_grad()
def nearest_centres(features: Tensor, probabilities: Tensor) -> Tensor:
    """Two rounds of k-means by cosine, from the soft answers, over the classes that are named."""
    features, members = F.normalize(features), probabilities
    for _ in range(2):
        is_named = F.one_hot(members.argmax(1), members.shape[1]).any(0)
        likeness = features @ F.normalize(members.T @ features).T
        labels = likeness.masked_fill(~is_named, -2).argmax(1)
        members = F.one_hot(labels, members.shape[1]).float()
    return labels


register(
    replace(
        TEPLA,
        name="shot",
        title="SHOT on each source",
        summary="Each source learns to give sure and varied answers that agree with the "
        "batch's clusters.",
        start=start,
        step=step,
        is_advanced=True,
        diagram="batch vote centres shot-loss descend predict",
        place=14,
    )
)
