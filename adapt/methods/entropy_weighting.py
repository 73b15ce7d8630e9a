"""The frozen sources' probabilities, each weighted by one over its entropy."""

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.methods.average import start
from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome


def step(sources: object, votes: Tensor) -> Outcome:
    entropies = torch.special.entr(votes).sum(2, keepdim=True).clamp_min(1e-8)
    return Outcome(F.normalize((votes / entropies).sum(0), p=1), votes)


register(
    Method(
        "entropy-weighting",
        "Entropy weighting",
        "The surer a frozen source, the more it counts.",
        start,
        step,
        sees_frozen_votes=True,
        is_advanced=True,
        settings=(),
        diagram="batch frozen weighted",
        place=20,
    )
)
