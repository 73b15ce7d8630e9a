"""Step records, and their scores. This is the only place where labels meet predictions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from adapt import feature_map, trouble
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.methods.outcome import Outcome, sharpened
from adapt.plan import Plan
from adapt.result import (
    FeatureMap,
    Practice,
    Prediction,
    Result,
    SkippedFile,
    StepResult,
    accuracies,
)
from adapt.stepping import Record


@dataclass(frozen=True, eq=False)
class Step:
    """One batch of N pictures, with S sources and C classes."""

    pictures: Sequence[Picture]
    predictions: list[Prediction]
    scores: StepResult
    probabilities: np.ndarray  # N × C
    frozen: np.ndarray  # N × C
    sources: tuple[str, ...]  # those that have joined
    votes: np.ndarray | None  # S × N class indices
    pseudo_labels: np.ndarray | None  # N
    places: list[tuple[float, float]]  # on the feature map
    frozen_places: list[tuple[float, float]]
    record: Record

    @property
    def seconds(self) -> float:
        return self.record.seconds


def score_step(plan: Plan, index: int, pictures: Sequence[Picture], record: Record) -> Step:
    classes, kind, outcome = plan.pack.classes, plan.method.kind, record.outcome
    sources, frozen_votes = plan.checkpoints_at(index), record.frozen_votes.numpy()
    truth = np.array([classes.index(p.label) if p.label else -1 for p in pictures])
    answers = outcome.probabilities.numpy()
    if plan.method.uses_labels:  # the oracle: whichever frozen source does best on this batch
        answers = frozen_votes[(frozen_votes.argmax(2) == truth).sum(1).argmax()]
    # A network answers confidently even when there is nothing to see.
    is_blank = np.array([picture.blank for picture in pictures])[:, None]
    average = record.frozen_votes.mean(0)
    # Calibration alone must not pass for a gain in confidence over the frozen models.
    alike = average if outcome.power is None else sharpened(average, outcome.power)
    adapted, frozen, compared = (
        np.where(is_blank, 1 / len(classes), rows).clip(0, 1)
        for rows in (answers, average.numpy(), alike.numpy())
    )
    predictions = [
        Prediction(
            file=picture.file,
            label=picture.label,
            prediction=classes[after.argmax()],
            confidence=after.max(),
            frozen_prediction=classes[before.argmax()],
        )
        for picture, after, before in zip(pictures, adapted, frozen, strict=True)
    ]

    def by_source(values: Sequence[float | None]) -> dict[str, float]:
        named = zip(sources, values, strict=True)
        return {name: value for name, value in named if value is not None and kind == "sources"}

    opinions = answers[None] if outcome.votes is None else outcome.votes.numpy()
    labels = None if outcome.pseudo_labels is None else outcome.pseudo_labels.numpy()
    votes, agreement, gradient_norms, source_accuracy, overruled = None, {}, {}, {}, {}
    if outcome.votes is not None and kind == "sources":
        votes, winners = opinions.argmax(2), adapted.argmax(1) if labels is None else labels
        agreement = by_source((votes == winners).mean(1).tolist())
        source_accuracy = by_source([_accuracy(own, truth) for own in opinions])
        overruled = by_source([_share((own == truth) & (winners != truth), truth) for own in votes])
    if outcome.gradient_norms is not None:
        gradient_norms = by_source(outcome.gradient_norms.tolist())
    accuracy, frozen_accuracy = accuracies(predictions)
    scores = StepResult(
        images=len(pictures),
        accuracy=accuracy,
        frozen_accuracy=frozen_accuracy,
        confidence=adapted.max(1).mean(),
        frozen_confidence=compared.max(1).mean(),
        gradient_norms=gradient_norms,
        agreement=agreement,
        trust=None if outcome.trust is None else float(outcome.trust),
        source_accuracy=source_accuracy,
        frozen_source_accuracy=by_source([_accuracy(own, truth) for own in frozen_votes]),
        overruled=overruled,
        practice=_practice(outcome, truth),
    )
    now, before = feature_map.places(opinions, kind), feature_map.places(frozen_votes, kind)
    return Step(
        pictures, predictions, scores, adapted, frozen, sources, votes, labels, now, before, record
    )


def _accuracy(probabilities: np.ndarray, truth: np.ndarray) -> float | None:
    return _share(probabilities.argmax(1) == truth, truth)


def _share(is_so: np.ndarray, truth: np.ndarray) -> float | None:
    """Of the labelled pictures."""
    return float(is_so[truth >= 0].mean()) if (truth >= 0).any() else None


def _practice(outcome: Outcome, truth: np.ndarray) -> list[Practice]:
    if outcome.traced_answers is None or outcome.traced_puzzles is None:
        return []
    traced = zip(outcome.traced_answers.numpy(), outcome.traced_puzzles.tolist(), strict=True)
    return [
        Practice(
            puzzle_loss=loss,
            puzzles_solved=solved,
            accuracy=_accuracy(answers, truth),
            label_probability=answers[0, truth[0]].clip(0, 1) if truth[0] >= 0 else None,
        )
        for answers, (loss, solved) in traced
    ]


def summarise(
    plan: Plan,
    target: TargetSet,
    total: int,
    steps: Sequence[Step],
    prototypes: list[tuple[float, float]],
    notes: Sequence[str],
) -> Result:
    predictions = [prediction for step in steps for prediction in step.predictions]
    accuracy, frozen_accuracy = accuracies(predictions)
    warnings = trouble.signs(
        np.concatenate([step.probabilities for step in steps]),
        np.concatenate([step.frozen for step in steps]),
        plan.method,
    )
    if blank := sum(picture.blank for step in steps for picture in step.pictures):
        warnings.append(f"Blank pictures, whose answer is only a guess: {blank}.")
    if plan.method.uses_labels:
        warnings.append("This oracle uses the labels, so it is a yardstick and not a method.")
    return Result(
        method=plan.method.name,
        pack=plan.pack.name,
        sources=list(plan.sources),
        device=steps[-1].record.device,
        images=len(predictions),
        accuracy=accuracy,
        frozen_accuracy=frozen_accuracy,
        seconds=round(sum(step.seconds for step in steps), 3),
        predictions=predictions,
        steps=[step.scores for step in steps],
        skipped=[SkippedFile(**asdict(skipped)) for skipped in target.skipped],
        left_out_sources=list(plan.left_out),
        unknown_labels=target.unknown_labels,
        warnings=[*warnings, *notes],
        total=total,
        classes=list(plan.pack.classes),
        pack_sources=list(plan.pack.manifest.sources),
        data=target.name,
        settings=plan.settings,
        checkpoints=list(plan.hashes.values()),
        map=FeatureMap(
            prototypes=prototypes,
            frozen=[place for step in steps for place in step.frozen_places],
            adapted=[place for step in steps for place in step.places],
        ),
    )
