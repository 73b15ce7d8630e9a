"""A run's steps, gathered into its result."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from adapt.data.target import TargetSet
from adapt.engine.plan import Plan
from adapt.evaluation import diagnostics
from adapt.evaluation.result import FeatureMap, Result, SkippedFile, accuracies
from adapt.evaluation.scoring import Step
from adapt.models.family import Family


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
    confidences = np.concatenate([step.frozen_confidences for step in steps])
    warnings = diagnostics.signs(predictions, confidences, len(plan.pack.classes), plan.method)
    if blank := sum(picture.blank for step in steps for picture in step.pictures):
        warnings.append(f"Blank pictures, whose answer is only a guess: {blank}.")
    if plan.method.uses_labels:
        warnings.append("This oracle uses the labels, so it is a yardstick and not a method.")
    return Result(
        method=plan.method.name,
        pack=plan.pack.name,
        sources=list(plan.sources),
        device=steps[-1].device,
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
        pack_sources=list(plan.pack.domains(Family.STREAM)),
        data=target.name,
        settings=plan.settings,
        checkpoints=list(plan.hashes.values()),
        map=FeatureMap(
            prototypes=prototypes,
            frozen=[place for step in steps for place in step.frozen_places],
            adapted=[place for step in steps for place in step.places],
        )
        if prototypes
        else None,
    )
