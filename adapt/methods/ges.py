"""No adaptation: the frozen GeS network."""

from collections.abc import Sequence

import torch
from torch import Tensor

from adapt.methods.average import start
from adapt.methods.outcome import Outcome
from adapt.models.networks import Model, ges_scores

__all__ = ["start", "step"]


@torch.no_grad()
def step(models: Sequence[Model], images: Tensor) -> Outcome:
    votes = torch.stack([ges_scores(model.layers(), images).softmax(1) for model in models])
    return Outcome(votes.mean(0), votes)
