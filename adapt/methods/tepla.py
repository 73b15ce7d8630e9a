"""TEPLA, Algorithm 1: the sources vote on pseudo-labels, learn from them, and vote again."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.methods import needs
from adapt.methods.ensemble import Attempt, Ensemble, Learner
from adapt.methods.method import LEARNING, Method, register
from adapt.methods.outcome import Outcome
from adapt.models import norms
from adapt.models.source import Source
from adapt.settings import Settings

LABEL_SMOOTHING = 0.1


def start(sources: Sequence[Source], settings: Settings) -> Ensemble:
    return Ensemble.start(sources, settings)


def step(ensemble: Ensemble, images: Tensor) -> Outcome:
    ensemble.restore_by_chance()
    return Outcome(**ensemble.apply(_update, images))


def _update(learners: Sequence[Learner], images: Tensor, settings: Settings) -> Tensors:
    each = learners[0].source.backend.each

    # Lines 2 to 4: one pass on the batch's statistics gives the pseudo-labels and the losses.
    norm = norms.Batch(settings.momentum)
    attempts = each(lambda learner: learner.attempt(images, norm), learners)
    votes = torch.stack([attempt.probabilities for attempt in attempts])  # S × N × C
    consensus = votes.mean(0)
    pseudo_labels = consensus.argmax(1)

    # Lines 5 to 8: the sum of the losses comes apart into one step for each source.
    def learn(attempt: Attempt) -> Tensor:
        if settings.method == "tepla-soft":
            loss = F.cross_entropy(attempt.logits, consensus)
        else:
            loss = F.cross_entropy(attempt.logits, pseudo_labels, label_smoothing=LABEL_SMOOTHING)
        return attempt.descend(loss, settings)

    gradient_norms = torch.stack(each(learn, attempts))

    # Lines 9 to 11: the adapted models predict, on their running statistics.
    answers = torch.stack(each(lambda learner: learner.predict(images), learners))
    return {
        "probabilities": answers.mean(0),
        "votes": votes,
        "pseudo_labels": pseudo_labels,
        "gradient_norms": gradient_norms,
    }


TEPLA = register(
    Method(
        "tepla",
        "TEPLA (paper)",
        "The sources vote on a label for each picture, and each learns from the winning label.",
        start,
        step,
        rate=5e-4,
        settings=(*LEARNING, "momentum"),
        needs=(needs.scales_and_shifts,),
        needs_mixed_batches=True,
        diagram="batch vote pseudo-label label-loss descend predict",
        place=4,
    )
)


register(
    replace(
        TEPLA,
        name="tepla-soft",
        title="TEPLA, soft labels (paper)",
        summary="As TEPLA, but each source learns from the averaged probabilities and not "
        "from one label.",
        start=start,
        step=step,
        is_advanced=True,
        diagram="batch vote soft-loss descend predict",
        place=13,
    )
)
