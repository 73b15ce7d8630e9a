"""LAME (Boudiaf et al., 2022) on each source: neighbours in a batch are pulled towards one answer.

No weight changes, and nothing is kept from batch to batch.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.methods.average import start
from adapt.methods.outcome import Outcome
from adapt.models.networks import Model, source_features

__all__ = ["start", "step"]

NEIGHBOURS = 5
ROUNDS = 100


@torch.no_grad()
def step(models: Sequence[Model], images: Tensor) -> Outcome:
    def vote(model: Model) -> Tensor:
        features = source_features(model.layers(), images)
        return smoothed(model.layers().linear(features, "classifier"), features)

    votes = torch.stack([vote(model) for model in models])
    return Outcome(votes.mean(0), votes)


def smoothed(scores: Tensor, features: Tensor) -> Tensor:
    likeness = (F.normalize(features) @ F.normalize(features).T).fill_diagonal_(-torch.inf)
    nearest = likeness.topk(min(NEIGHBOURS, len(features) - 1)).indices
    answers = scores.softmax(1)
    for _ in range(ROUNDS):
        answers = (scores + answers[nearest].sum(1)).softmax(1)
    return answers
