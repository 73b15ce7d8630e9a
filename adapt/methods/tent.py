"""Tent (Wang et al., 2021) on each source by itself, with the probabilities averaged."""

from collections.abc import Sequence

import torch
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.methods import needs
from adapt.methods.ensemble import Ensemble, Learner
from adapt.methods.method import LEARNING, Method, register
from adapt.methods.outcome import Outcome
from adapt.models import norms
from adapt.models.source import Source
from adapt.settings import Settings


def start(sources: Sequence[Source], settings: Settings) -> Ensemble:
    return Ensemble.start(sources, settings, adapts_heads=False)


def step(ensemble: Ensemble, images: Tensor) -> Outcome:
    ensemble.restore_by_chance()
    return Outcome(**ensemble.apply(_update, images))


def _update(learners: Sequence[Learner], images: Tensor, settings: Settings) -> Tensors:
    def sharpen(learner: Learner) -> tuple[Tensor, Tensor]:
        attempt = learner.attempt(images, norms.Batch())
        # The answer comes from before the step, which helps only the next batch.
        return attempt.probabilities, attempt.descend(entropy(attempt.logits), settings)

    results = learners[0].source.backend.each(sharpen, learners)
    votes, gradient_norms = (torch.stack(column) for column in zip(*results, strict=True))
    return {"probabilities": votes.mean(0), "votes": votes, "gradient_norms": gradient_norms}


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()


register(
    Method(
        "tent",
        "Tent",
        "Each source, by itself, learns to be surer of its own answers.",
        start,
        step,
        rate=1e-3,
        settings=LEARNING,
        needs=(needs.scales_and_shifts,),
        needs_mixed_batches=True,
        diagram="batch batch-statistics mean entropy descend",
        place=3,
    )
)
