"""Each frozen source casts one vote. Their mean probability settles a tie."""

import torch.nn.functional as F
from torch import Tensor

from adapt.methods.average import start
from adapt.methods.outcome import Outcome

__all__ = ["start", "step"]


def step(models: object, votes: Tensor) -> Outcome:
    counts = F.one_hot(votes.argmax(2), votes.shape[2]).sum(0)
    return Outcome(F.normalize(counts + 0.01 * votes.mean(0), p=1), votes)
