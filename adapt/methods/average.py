"""No adaptation: the mean of the frozen source models' probabilities."""

from collections.abc import Sequence

from torch import Tensor

from adapt.methods.ensemble import votes_of
from adapt.methods.outcome import Outcome
from adapt.models.networks import Model
from adapt.settings import Settings


def start(models: Sequence[Model], settings: Settings) -> Sequence[Model]:
    return models


def step(models: Sequence[Model], images: Tensor) -> Outcome:
    votes = votes_of(models, images)
    return Outcome(votes.mean(0), votes)
