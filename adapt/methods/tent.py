"""Tent (Wang et al., 2021) on each source by itself, with the probabilities averaged."""

from collections.abc import Sequence

import torch
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.methods.ensemble import Ensemble, Learner, batch_norm_parameters
from adapt.methods.outcome import Outcome
from adapt.models import norms
from adapt.models.networks import Model
from adapt.settings import Settings


def start(models: Sequence[Model], settings: Settings) -> Ensemble:
    return Ensemble.start(models, settings, convolutional_batch_norms)


def step(ensemble: Ensemble, images: Tensor) -> Outcome:
    ensemble.restore_by_chance()
    return Outcome(**ensemble.apply(_update, images))


def _update(learners: Sequence[Learner], images: Tensor, settings: Settings) -> Tensors:
    def sharpen(learner: Learner) -> tuple[Tensor, Tensor]:
        attempt = learner.attempt(images, norms.Batch())
        # The answer comes from before the step, which helps only the next batch.
        return attempt.probabilities, attempt.descend(entropy(attempt.scores), settings)

    results = learners[0].model.backend.each(sharpen, learners)
    votes, gradient_norms = (torch.stack(column) for column in zip(*results, strict=True))
    return {"probabilities": votes.mean(0), "votes": votes, "gradient_norms": gradient_norms}


def entropy(scores: Tensor) -> Tensor:
    return -(scores.softmax(1) * scores.log_softmax(1)).sum(1).mean()


def convolutional_batch_norms(model: Model) -> tuple[str, ...]:
    """Tent leaves the scale and shift of one-dimensional BatchNorm alone."""
    return tuple(name for name in batch_norm_parameters(model) if name.startswith("backbone."))
