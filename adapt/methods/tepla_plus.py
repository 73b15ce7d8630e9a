"""TEPLA+: pseudo-label learning that does not assume a long, shuffled, balanced stream.

TEPLA normalises by the batch, which erases the class signal when a batch holds few classes. Here
an anchor, the source weights with each picture's own statistics mixed in, answers first. The
learners, as in TEPLA, are heard and taught only as far as the anchor finds the classes varied.

A stock model was not trained to bear a picture's own statistics. Its anchor is the frozen model
with the batch's statistics in the early layers, and that and the learner are heard only as far as
they are surer than the frozen model. docs/methods.md gives the reason for each part.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.methods import memory as recent
from adapt.methods import needs
from adapt.methods.ensemble import Attempt, Ensemble, Learner
from adapt.methods.method import LEARNING, Method, register
from adapt.methods.outcome import Outcome, sharpened
from adapt.methods.tepla import LABEL_SMOOTHING
from adapt.models import norms
from adapt.models.source import Source
from adapt.settings import Settings

DIVERSITY_RAMP = (0.35, 0.6)  # trust goes from 0 to 1 between these
BATCH_SIZE_RAMP = (4, 16)  # likewise: the statistics of a few pictures are mostly noise
FULL_BATCH = 32  # smaller batches take smaller steps, since they take more of them
LEARNERS_SAY = (0.3, 0.6)  # their share of the answer at first, and once they are practised
PRACTICE = 320  # pictures
# Smoothed labels and averaging flatten the answers, the more so with more sources and classes.
MOST_POWER = 3
ENOUGH_CLASSES = 65  # for a batch's statistics, however many more the models know
IMAGINED_PICTURES = 12

# On stock models:
EARLY = 0.5  # of the BatchNorm layers
SURENESS_RAMP = (0.8, 1.2)  # a pass's confidence over another's, as its say goes from 0 to 1
ENOUGH_CLASSES_TO_LEARN = 12
IMAGINED_PER_CLASS = 2


@dataclass(frozen=True)
class Parts:
    """The method's parts on a pack, which adapt/experiments/ablation.py turns off."""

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

    def add(self, source: Source) -> None:
        """The new source has no votes on the remembered pictures, so the memory starts afresh."""
        self.ensemble.add(source)
        sources = [learner.source for learner in self.ensemble.learners]
        self.memory = recent.empty(sources, self.ensemble.settings.batch_size)


def start(sources: Sequence[Source], settings: Settings, parts: Parts | None = None) -> State:
    ensemble = Ensemble.start(sources, settings)
    return State(ensemble, recent.empty(sources, settings.batch_size), parts or Parts())


def step(state: State, images: Tensor) -> Outcome:
    ensemble, memory, parts = state.ensemble, state.memory, state.parts
    if ensemble.restore_by_chance():
        torch._foreach_zero_(list(memory.values()))
    if not all(learner.source.bears_own_statistics for learner in ensemble.learners):
        return Outcome(**ensemble.apply(_on_stock_models, images, memory))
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

    def look(learner: Learner) -> tuple[Tensor, Tensor]:
        # The learners see the picture itself: two views for the same cost.
        source, norm = learner.source, norms.OwnMixedIn(parts.own_share)
        features, logits = source.forward(source.second_view(images), norm=norm)
        return logits.softmax(1), F.normalize(features)

    probabilities, features = zip(*learners[0].source.backend.each(look, learners), strict=True)
    votes = torch.stack(probabilities)  # S × N × C
    slots = recent.remember(memory, votes, F.normalize(torch.cat(features, 1)))

    stream_trust = trust = votes.new_ones(())
    if parts.gate:
        stream_trust = _variety(memory["votes"])
        size_trust = _ramp(votes.new_full((), len(images)), BATCH_SIZE_RAMP)
        trust = _variety(votes, ENOUGH_CLASSES).minimum(_variety(memory["votes"], ENOUGH_CLASSES))
        trust = trust * size_trust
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
    each, trust = learners[0].source.backend.each, anchored["trust"]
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
        loss = F.cross_entropy(attempt.logits, labels, label_smoothing=LABEL_SMOOTHING)
        rate_scale = trust * min(1, len(images) / FULL_BATCH) if is_trusted else None
        return attempt.descend(loss, settings, rate_scale)

    return results | {"votes": votes, "gradient_norms": torch.stack(each(learn, attempts))}


def _answer(memory: Tensors, anchored: Tensors, parts: Parts) -> Tensors:
    strength = anchored["stream_trust"] * parts.rebalance
    anchor = recent.rebalanced(memory["votes"], strength, IMAGINED_PICTURES)
    learned = memory["learned"]  # each row sums to the learners' say in that picture
    opinions = learned + (1 - learned.sum(1, keepdim=True)) * anchor
    answers = recent.with_neighbours(opinions, memory, anchored["slots"], parts.neighbours)
    return {"probabilities": answers, "pseudo_labels": answers.argmax(1)}


def _on_stock_models(
    learners: Sequence[Learner], images: Tensor, settings: Settings, memory: Tensors
) -> Tensors:
    size_trust = _ramp(memory["learned"].new_full((), len(images)), BATCH_SIZE_RAMP)
    is_learning = len(images) > BATCH_SIZE_RAMP[0] or not settings.skip_unused_gradients
    attempts, opinions, features, says = [], [], [], []
    for learner in learners:
        found, logits = _stock_anchor(learner.source, images, size_trust)
        say = size_trust
        if is_learning:
            attempts.append(attempt := learner.attempt(images, norms.Batch()))
            say = size_trust * _surer(attempt.logits.detach(), logits)
            most = LEARNERS_SAY[1] if learner.source.batch_norms else 1
            logits = logits.lerp(attempt.logits.detach(), most * say)
        opinions.append(logits.softmax(1))
        features.append(F.normalize(found))
        says.append(say)

    votes = torch.stack(opinions)
    slots = recent.remember(memory, votes, F.normalize(torch.cat(features, 1)))
    imagined = IMAGINED_PER_CLASS * votes.shape[2]
    balanced = recent.rebalanced(memory["votes"], _variety(memory["votes"]), imagined)
    answers = recent.with_neighbours(balanced, memory, slots, Parts.neighbours, centres=True)
    sure, labels = answers.max(1)
    results = {"probabilities": answers, "votes": votes, "pseudo_labels": labels}
    results["trust"] = torch.stack(says).mean()
    pace = _variety(answers[None], ENOUGH_CLASSES_TO_LEARN) * min(1, len(images) / FULL_BATCH)
    rate_scales = (pace * (2 * torch.stack(says)).clamp_max(1)).tolist()
    if any(rate_scales) or not settings.skip_unused_gradients:
        gradient_norms = []
        for attempt, rate_scale in zip(attempts, rate_scales, strict=True):
            losses = F.cross_entropy(attempt.logits, labels, reduction="none")
            loss = (sure**2 * losses).mean()
            gradient_norms.append(attempt.descend(loss, settings, rate_scale or None))
        results["gradient_norms"] = torch.stack(gradient_norms)
    return results


@torch.no_grad()
def _stock_anchor(source: Source, images: Tensor, size_trust: Tensor) -> tuple[Tensor, Tensor]:
    """Features and logits. A shift shows in the early layers, and the classes in the late ones."""
    features, logits = source.forward(images)
    early = source.batch_norms[: int(EARLY * len(source.batch_norms))]
    if not early or len(images) <= BATCH_SIZE_RAMP[0]:
        return features, logits
    other_features, other = source.forward(images, norm=norms.Batch(layers=early))
    say = size_trust * _surer(other, logits)
    return features.lerp(other_features, say), logits.lerp(other, say)


def _surer(logits: Tensor, than: Tensor) -> Tensor:
    """Statistics that do not suit the batch make a model unsure."""
    ours, theirs = (each.softmax(1).amax(1).mean() for each in (logits, than))
    return _ramp(ours / theirs, SURENESS_RAMP)


def _variety(votes: Tensor, enough: float = math.inf) -> Tensor:
    return _ramp(recent.diversity(votes, enough), DIVERSITY_RAMP)


def _ramp(value: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((value - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


register(
    Method(
        "tepla-plus",
        "TEPLA+ (ours)",
        "Unlike TEPLA, it first judges each picture by itself, lets similar pictures vote, "
        "and trusts and learns from a batch only as far as that looks safe.",
        start,
        step,
        rate=2e-3,
        settings=(*LEARNING, "skip_unused_gradients"),
        needs=(needs.scales_and_shifts,),
        stock_diagram="early-statistics surer neighbours trusted-descend",
        diagram="anchor trust learners neighbours trusted-descend",
        place=5,
    )
)
