"""LAME (Boudiaf et al., 2022) on each source: neighbours in a batch are pulled towards one answer.

No weight changes, and nothing is kept from batch to batch.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.methods.average import start
from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome
from adapt.models.source import Source

NEIGHBOURS = 5
ROUNDS = 100


@torch.no_grad()
def step(sources: Sequence[Source], images: Tensor) -> Outcome:
    def vote(source: Source) -> Tensor:
        features, logits = source.forward(images)
        return smoothed(logits, features)

    votes = torch.stack([vote(source) for source in sources])
    return Outcome(votes.mean(0), votes)


def smoothed(logits: Tensor, features: Tensor) -> Tensor:
    likeness = (F.normalize(features) @ F.normalize(features).T).fill_diagonal_(-torch.inf)
    nearest = likeness.topk(min(NEIGHBOURS, len(features) - 1)).indices
    answers = logits.softmax(1)
    for _ in range(ROUNDS):
        answers = (logits + answers[nearest].sum(1)).softmax(1)
    return answers


register(
    Method(
        "lame",
        "LAME on each source",
        "Similar pictures in a batch are pulled towards one answer; no weight changes.",
        start,
        step,
        is_advanced=True,
        settings=(),
        diagram="batch frozen smooth mean",
        place=16,
    )
)
