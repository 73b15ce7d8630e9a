"""Step records, and their scores. This is the only place where labels meet predictions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from adapt import trouble
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.methods.outcome import Outcome
from adapt.plan import Plan
from adapt.result import Prediction, Result, SkippedFile, StepResult, accuracies


@dataclass(frozen=True, eq=False)
class Step:
    """One batch of N pictures, with S sources and C classes."""

    pictures: Sequence[Picture]
    predictions: list[Prediction]
    scores: StepResult
    probabilities: np.ndarray  # N × C
    frozen: np.ndarray  # N × C
    votes: np.ndarray | None  # S × N class indices
    pseudo_labels: np.ndarray | None  # N
    seconds: float


def score_step(
    plan: Plan, pictures: Sequence[Picture], outcome: Outcome, frozen: np.ndarray, seconds: float
) -> Step:
    classes = plan.pack.classes
    # A network answers confidently even when there is nothing to see.
    is_blank = np.array([picture.blank for picture in pictures])[:, None]
    adapted, frozen = (
        np.where(is_blank, 1 / len(classes), rows).clip(0, 1)
        for rows in (outcome.probabilities.cpu().numpy(), frozen)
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
    labels = None if outcome.pseudo_labels is None else outcome.pseudo_labels.cpu().numpy()
    votes, agreement, gradient_norms = None, {}, {}
    if outcome.votes is not None and plan.method.kind == "sources":
        votes = outcome.votes.argmax(2).cpu().numpy()
        sides = (votes == (adapted.argmax(1) if labels is None else labels)).mean(1)
        agreement = dict(zip(plan.sources, sides.tolist(), strict=True))
    if outcome.gradient_norms is not None:
        gradient_norms = dict(zip(plan.sources, outcome.gradient_norms.tolist(), strict=True))
    accuracy, frozen_accuracy = accuracies(predictions)
    scores = StepResult(
        images=len(pictures),
        accuracy=accuracy,
        frozen_accuracy=frozen_accuracy,
        confidence=adapted.max(1).mean(),
        frozen_confidence=frozen.max(1).mean(),
        gradient_norms=gradient_norms,
        agreement=agreement,
        trust=None if outcome.trust is None else float(outcome.trust),
    )
    return Step(pictures, predictions, scores, adapted, frozen, votes, labels, seconds)


def summarise(
    plan: Plan, target: TargetSet, device: str, total: int, steps: Sequence[Step]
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
    return Result(
        method=plan.method.name,
        pack=plan.pack.name,
        sources=list(plan.sources),
        device=device,
        images=len(predictions),
        accuracy=accuracy,
        frozen_accuracy=frozen_accuracy,
        seconds=round(sum(step.seconds for step in steps), 3),
        predictions=predictions,
        steps=[step.scores for step in steps],
        skipped=[SkippedFile(**asdict(skipped)) for skipped in target.skipped],
        left_out_sources=list(plan.left_out),
        unknown_labels=target.unknown_labels,
        warnings=warnings,
        total=total,
        classes=list(plan.pack.classes),
        pack_sources=list(plan.pack.manifest.sources),
        data=target.name,
        settings=plan.settings,
    )
