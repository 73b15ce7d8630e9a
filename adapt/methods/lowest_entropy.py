"""For each picture, the answer of the frozen source that is surest of it."""

import torch
from torch import Tensor

from adapt.methods.average import start
from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome


def step(sources: object, votes: Tensor) -> Outcome:
    surest = torch.special.entr(votes).sum(2).argmin(0)
    return Outcome(votes[surest, torch.arange(len(surest))], votes)


register(
    Method(
        "lowest-entropy",
        "Lowest entropy",
        "Each picture is answered by the surest frozen source.",
        start,
        step,
        sees_frozen_votes=True,
        is_advanced=True,
        settings=(),
        diagram="batch frozen surest",
        place=19,
    )
)
