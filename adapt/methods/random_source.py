"""Each batch is answered by one frozen source, drawn at random."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome
from adapt.models.source import Source
from adapt.settings import Settings


@dataclass
class State:
    chance: random.Random


def start(sources: Sequence[Source], settings: Settings) -> State:
    return State(random.Random(settings.seed))


def step(state: State, votes: Tensor) -> Outcome:
    return Outcome(votes[state.chance.randrange(len(votes))], votes)


register(
    Method(
        "random-source",
        "Random source",
        "Each batch is answered by one frozen source, by chance.",
        start,
        step,
        sees_frozen_votes=True,
        is_advanced=True,
        settings=(),
        diagram="batch frozen random",
        place=21,
    )
)
