"""Plain models that answer as an adapter does, with no batch, memory or neighbours to lean on."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import trange

from adapt.methods.ensemble import Learner
from adapt.models import norms
from adapt.settings import Settings

CLOSE_ENOUGH = 0.98  # of agreement, at which nothing more is tried
EPOCHS, LEAST_STEPS, RATE = 3, 24, 2e-3

Batches = Sequence[tuple[Tensor, Tensor]]  # pixels, and the adapter's probabilities


def distilled(learners: list[Learner], batches: Batches) -> tuple[list[Learner], str]:
    """The first version that agrees with the adapter, or else the closest, and how it was made."""
    versions = [(agreement(learners, batches), learners, "as the state has them")]
    if versions[0][0] < CLOSE_ENOUGH and any(each.source.batch_norms for each in learners):
        for share in (1, 0.5):  # a stream of few classes spoils the later layers' statistics
            again = [_recalibrated(learner, batches, share) for learner in learners]
            versions.append((agreement(again, batches), again, "with recalibrated statistics"))
    score, best, how = max(versions, key=lambda version: version[0])
    if score < CLOSE_ENOUGH and all(learner.names for learner in learners):
        taught = [_taught(learner, batches) for learner in best]
        if agreement(taught, batches) > score:
            return taught, "distilled from the adapter's answers"
    return best, how


def answers(learners: Sequence[Learner], pixels: Tensor) -> Tensor:
    images = learners[0].source.normalise(pixels)
    return torch.stack([learner.predict(images) for learner in learners]).mean(0).argmax(1).cpu()


def agreement(learners: Sequence[Learner], batches: Batches) -> float:
    same = [answers(learners, pixels) == wanted.argmax(1) for pixels, wanted in batches]
    return torch.cat(same).float().mean().item()


def _copy(learner: Learner) -> Learner:
    return replace(learner, own={name: tensor.clone() for name, tensor in learner.own.items()})


def _recalibrated(learner: Learner, batches: Batches, share: float) -> Learner:
    learner, layers, seen = _copy(learner), learner.source.batch_norms, 0
    for pixels, _ in batches:
        seen += len(pixels)
        norm = norms.Batch(len(pixels) / seen, layers[: round(share * len(layers))])
        learner.predict(learner.source.normalise(pixels), norm)
    return learner


@torch.enable_grad()
def _taught(learner: Learner, batches: Batches) -> Learner:
    learner, source = _copy(learner), learner.source
    steps = max(LEAST_STEPS, EPOCHS * len(batches))
    for step in trange(steps, desc=f"distilling {source.name}", delay=1):
        pixels, wanted = batches[step % len(batches)]
        attempt = learner.attempt(source.normalise(pixels), norms.stored)
        loss = F.cross_entropy(attempt.logits, source.backend.place(wanted))
        attempt.descend(loss, Settings(rate=RATE), 1 - step / steps)
    return learner
