"""Each batch is answered by one frozen source, drawn at random."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from adapt.methods.outcome import Outcome
from adapt.models.networks import Model
from adapt.settings import Settings


@dataclass
class State:
    chance: random.Random


def start(models: Sequence[Model], settings: Settings) -> State:
    return State(random.Random(settings.seed))


def step(state: State, votes: Tensor) -> Outcome:
    return Outcome(votes[state.chance.randrange(len(votes))], votes)
