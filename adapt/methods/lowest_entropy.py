"""For each picture, the answer of the frozen source that is surest of it."""

import torch
from torch import Tensor

from adapt.methods.average import start
from adapt.methods.outcome import Outcome

__all__ = ["start", "step"]


def step(models: object, votes: Tensor) -> Outcome:
    surest = torch.special.entr(votes).sum(2).argmin(0)
    return Outcome(votes[surest, torch.arange(len(surest))], votes)
