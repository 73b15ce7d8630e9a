"""Step records, and their scores. This is the only place where labels meet predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adapt.data.picture import Picture
from adapt.evaluation import feature_map
from adapt.evaluation.result import (
    Practice,
    Prediction,
    StepResult,
    accuracies,
)
from adapt.methods import Method
from adapt.methods.outcome import Outcome, Record, sharpened


@dataclass(frozen=True, eq=False)
class Step:
    """One batch of N pictures, with S sources and C classes."""

    pictures: Sequence[Picture]
    predictions: list[Prediction]
    scores: StepResult
    frozen_confidences: np.ndarray  # N
    sources: tuple[str, ...]  # those that have joined
    source_predictions: np.ndarray | None  # S × N class indices
    pseudo_labels: np.ndarray | None  # N
    places: list[tuple[float, float]]  # on the feature map
    frozen_places: list[tuple[float, float]]
    seconds: float
    device: str
    record: Record | None  # a long run on many classes lets these go


def score_step(
    method: Method,
    classes: Sequence[str],
    sources: tuple[str, ...],
    pictures: Sequence[Picture],
    record: Record,
) -> Step:
    outcome, frozen_votes = record.outcome, record.frozen_votes.numpy()
    truth = np.array([classes.index(p.label) if p.label else -1 for p in pictures])
    answers = outcome.probabilities.numpy()
    if method.uses_labels:  # the oracle: whichever frozen source does best on this batch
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
        return {name: value for name, value in named if value is not None and method.is_stream}

    opinions = answers[None] if outcome.votes is None else outcome.votes.numpy()
    labels = None if outcome.pseudo_labels is None else outcome.pseudo_labels.numpy()
    votes, agreement, gradient_norms, source_accuracy, overruled = None, {}, {}, {}, {}
    if outcome.votes is not None and method.is_stream:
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
    now, before = (feature_map.places(v, method.is_stream) for v in (opinions, frozen_votes))
    return Step(
        pictures=pictures,
        predictions=predictions,
        scores=scores,
        frozen_confidences=frozen.max(1),
        sources=sources,
        source_predictions=votes,
        pseudo_labels=labels,
        places=now,
        frozen_places=before,
        seconds=record.seconds,
        device=record.device,
        record=record,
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
