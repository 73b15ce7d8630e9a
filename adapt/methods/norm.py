"""Statistics only: each batch is normalised by its own mean and variance. Nothing is learned."""

from collections.abc import Sequence

from torch import Tensor

from adapt.methods import needs
from adapt.methods.average import start
from adapt.methods.ensemble import votes_of
from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome
from adapt.models import norms
from adapt.models.source import Source


def step(sources: Sequence[Source], images: Tensor) -> Outcome:
    votes = votes_of(sources, images, norms.Batch())
    return Outcome(votes.mean(0), votes)


register(
    Method(
        "norm",
        "Statistics only",
        "Each batch is normalised by its own statistics; nothing is learned.",
        start,
        step,
        needs=(needs.batch_norm,),
        needs_mixed_batches=True,
        settings=(),
        diagram="batch batch-statistics vote mean",
        place=2,
    )
)
