"""Statistics only: each batch is normalised by its own mean and variance. Nothing is learned."""

from collections.abc import Sequence

from torch import Tensor

from adapt.methods.average import start
from adapt.methods.ensemble import votes_of
from adapt.methods.outcome import Outcome
from adapt.models import norms
from adapt.models.networks import Model

__all__ = ["start", "step"]


def step(models: Sequence[Model], images: Tensor) -> Outcome:
    votes = votes_of(models, images, norms.Batch())
    return Outcome(votes.mean(0), votes)
