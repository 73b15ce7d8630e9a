"""T3A (Iwasawa and Matsuo, 2021) on each source: the classifier gives way to class templates.

A class's template is the mean feature of the pictures that the source was surest belong to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.methods import needs
from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome
from adapt.models.source import Source
from adapt.settings import Settings

KEPT = 100  # for each class


@dataclass
class State:
    supports: dict[Source, Tensor] = field(default_factory=dict)

    def add(self, source: Source) -> None:
        assert source.head is not None
        self.supports[source] = source.head[0].detach()


def start(sources: Sequence[Source], settings: Settings) -> State:
    state = State()
    for source in sources:
        state.add(source)
    return state


@torch.no_grad()
def step(state: State, images: Tensor) -> Outcome:
    def vote(source: Source) -> Tensor:
        assert source.head is not None
        features = source.forward(images)[0]
        supports = torch.cat([state.supports[source], features])
        probabilities = F.linear(supports, *source.head).softmax(1)
        surest_first = torch.special.entr(probabilities).sum(1).argsort(stable=True)
        members = F.one_hot(probabilities[surest_first].argmax(1), probabilities.shape[1])
        is_kept = (members.cumsum(0) * members).sum(1) <= KEPT
        state.supports[source] = supports = supports[surest_first[is_kept]]
        templates = F.normalize(members[is_kept].float().T @ F.normalize(supports))
        return (features @ templates.T).softmax(1)

    votes = torch.stack([vote(source) for source in state.supports])
    return Outcome(votes.mean(0), votes)


register(
    Method(
        "t3a",
        "T3A on each source",
        "Each class is judged by the mean of the pictures that were surely of it; no weight "
        "changes.",
        start,
        step,
        needs=(needs.linear_head,),
        is_advanced=True,
        settings=(),
        diagram="batch templates nearest-template mean",
        place=17,
    )
)
