"""Each frozen source casts one vote. Their mean probability settles a tie."""

import torch.nn.functional as F
from torch import Tensor

from adapt.methods.average import start
from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome


def step(sources: object, votes: Tensor) -> Outcome:
    counts = F.one_hot(votes.argmax(2), votes.shape[2]).sum(0)
    return Outcome(F.normalize(counts + 0.01 * votes.mean(0), p=1), votes)


register(
    Method(
        "majority",
        "Majority vote",
        "Each frozen source casts one vote.",
        start,
        step,
        sees_frozen_votes=True,
        is_advanced=True,
        settings=(),
        diagram="batch frozen majority",
        place=18,
    )
)
