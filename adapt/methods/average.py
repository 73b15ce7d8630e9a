"""No adaptation: the mean of the frozen source models' probabilities."""

from collections.abc import Sequence

import torch
from torch import Tensor

from adapt.methods.method import Method, register
from adapt.methods.outcome import Outcome
from adapt.models.source import Classifier
from adapt.settings import Settings


def start(models: Sequence[Classifier], settings: Settings) -> Sequence[Classifier]:
    return models


@torch.no_grad()
def step(models: Sequence[Classifier], images: Tensor) -> Outcome:
    votes = torch.stack([model.logits(images).softmax(1) for model in models])
    return Outcome(votes.mean(0), votes)


register(
    Method(
        "average",
        "Frozen",
        "The source models as they were trained, with their answers averaged.",
        start,
        step,
        is_frozen=True,
        settings=(),
        diagram="batch frozen mean",
        place=1,
    )
)


register(
    Method(
        "best-source",
        "Best source (oracle: uses the labels)",
        "Each batch is answered by the frozen source that the labels show to be best on it.",
        start,
        step,
        uses_labels=True,
        is_advanced=True,
        settings=(),
        diagram="batch frozen oracle",
        place=22,
    )
)
