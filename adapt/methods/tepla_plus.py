"""TEPLA+: pseudo-label learning that does not assume a long, shuffled, balanced stream.

TEPLA normalises by the batch, which erases the class signal when a batch holds few classes. Here
an anchor, the source weights with each picture's own statistics mixed in, answers first. The
learners, as in TEPLA, are heard and taught only as far as the anchor finds the classes varied.
docs/methods.md gives the reason for each part.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.methods import memory as recent
from adapt.methods.ensemble import Attempt, Ensemble, Learner, batch_norm_parameters
from adapt.methods.outcome import Outcome, sharpened
from adapt.methods.tepla import LABEL_SMOOTHING
from adapt.models import norms
from adapt.models.networks import Model, source_features
from adapt.settings import Settings

DIVERSITY_RAMP = (0.35, 0.6)  # trust goes from 0 to 1 between these
BATCH_SIZE_RAMP = (4, 16)  # likewise: the statistics of a few pictures are mostly noise
FULL_BATCH = 32  # smaller batches take smaller steps, since they take more of them
LEARNERS_SAY = (0.3, 0.6)  # their share of the answer at first, and once they are practised
PRACTICE = 320  # pictures
# Smoothed labels and averaging flatten the answers, the more so with more sources and classes.
MOST_POWER = 3


@dataclass(frozen=True)
class Parts:
    """The method's parts, which adapt/experiments/ablation.py turns off."""

    own_share: float = 0.25
    rebalance: bool = True
    gate: bool = True
    neighbours: int = 6
    learners: bool = True


@dataclass
class State:
    ensemble: Ensemble
    memory: Tensors
    parts: Parts

    def add(self, model: Model) -> None:
        """The new source has no votes on the remembered pictures, so the memory starts afresh."""
        self.ensemble.add(model)
        models = [learner.model for learner in self.ensemble.learners]
        self.memory = recent.empty(models, self.ensemble.settings.batch_size)


def start(models: Sequence[Model], settings: Settings, parts: Parts | None = None) -> State:
    ensemble = Ensemble.start(models, settings, batch_norm_parameters)
    return State(ensemble, recent.empty(models, settings.batch_size), parts or Parts())


def step(state: State, images: Tensor) -> Outcome:
    ensemble, memory, parts = state.ensemble, state.memory, state.parts
    if ensemble.restore_by_chance():
        torch._foreach_zero_(list(memory.values()))
    anchored = ensemble.apply(_anchor, images, memory, options=(parts,))
    is_trusted = parts.learners and bool(anchored["trust"] > 0)
    if is_trusted or not ensemble.settings.skip_unused_gradients:
        results = ensemble.apply(_learn, images, memory, anchored, options=(parts, is_trusted))
    else:
        results = _answer(memory, anchored, parts)
    sources, _, classes = anchored["votes"].shape
    power = anchored["trust"].new_full((), min(sources + math.log(classes) / 2, MOST_POWER))
    calibrated = {"probabilities": sharpened(results["probabilities"], power), "power": power}
    return Outcome(**{"votes": anchored["votes"]} | results | calibrated, trust=anchored["trust"])


@torch.no_grad()
def _anchor(
    learners: Sequence[Learner], images: Tensor, settings: Settings, parts: Parts, memory: Tensors
) -> Tensors:
    """Each picture's answer here depends on no other picture."""
    mirrored = images.flip(3)  # the learners see the picture itself: two views for the same cost

    def look(learner: Learner) -> tuple[Tensor, Tensor]:
        layers = learner.model.layers(norm=norms.OwnMixedIn(parts.own_share))
        features = source_features(layers, mirrored)
        return layers.linear(features, "classifier").softmax(1), F.normalize(features)

    probabilities, features = zip(*learners[0].model.backend.each(look, learners), strict=True)
    votes = torch.stack(probabilities)  # S × N × C
    slots = recent.remember(memory, votes, F.normalize(torch.cat(features, 1)))

    stream_trust = trust = votes.new_ones(())
    if parts.gate:
        stream_trust = _ramp(recent.diversity(memory["votes"]), DIVERSITY_RAMP)
        size_trust = _ramp(votes.new_full((), len(images)), BATCH_SIZE_RAMP)
        trust = _ramp(recent.diversity(votes), DIVERSITY_RAMP).minimum(stream_trust) * size_trust
    return {"votes": votes, "slots": slots, "stream_trust": stream_trust, "trust": trust}


def _learn(
    learners: Sequence[Learner],
    images: Tensor,
    settings: Settings,
    parts: Parts,
    is_trusted: bool,
    memory: Tensors,
    anchored: Tensors,
) -> Tensors:
    each, trust = learners[0].model.backend.each, anchored["trust"]
    attempts = each(lambda learner: learner.attempt(images, norms.Batch()), learners)
    votes = anchored["votes"]
    if is_trusted:
        practised = (learners[0].own["steps"] * settings.batch_size / PRACTICE).clamp_max(1)
        say = trust * (LEARNERS_SAY[0] + practised * (LEARNERS_SAY[1] - LEARNERS_SAY[0]))
        learned = torch.stack([attempt.probabilities for attempt in attempts])
        memory["learned"].index_copy_(0, anchored["slots"], say * learned.mean(0))
        votes = votes.lerp(learned, say)
    results = _answer(memory, anchored, parts)

    def learn(attempt: Attempt) -> Tensor:
        labels = results["pseudo_labels"]
        loss = F.cross_entropy(attempt.scores, labels, label_smoothing=LABEL_SMOOTHING)
        boldness = trust * min(1, len(images) / FULL_BATCH) if is_trusted else None
        return attempt.descend(loss, settings, boldness)

    return results | {"votes": votes, "gradient_norms": torch.stack(each(learn, attempts))}


def _answer(memory: Tensors, anchored: Tensors, parts: Parts) -> Tensors:
    anchor = recent.rebalanced(memory["votes"], anchored["stream_trust"] * parts.rebalance)
    learned = memory["learned"]  # each row sums to the learners' say in that picture
    opinions = learned + (1 - learned.sum(1, keepdim=True)) * anchor
    answers = recent.with_neighbours(opinions, memory, anchored["slots"], parts.neighbours)
    return {"probabilities": answers, "pseudo_labels": answers.argmax(1)}


def _ramp(value: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((value - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)
