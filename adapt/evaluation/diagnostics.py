"""Signs, without labels, that adaptation is going wrong."""

from collections.abc import Sequence

import numpy as np

from adapt.evaluation.result import Prediction
from adapt.methods import Method

_WINDOW, _LEAST = 64, 16  # recent pictures


def signs(
    predictions: Sequence[Prediction], frozen_confidences: np.ndarray, classes: int, method: Method
) -> list[str]:
    """Both are oldest first."""
    adapted = np.array([p.prediction for p in predictions[-_WINDOW:]])
    frozen = np.array([p.frozen_prediction for p in predictions[-_WINDOW:]])
    if len(adapted) < _LEAST:
        return []
    found = []
    now, before = _effective_classes(adapted), _effective_classes(frozen)
    if before >= 2 and now < 0.55 * before:
        found.append(
            f"Predictions are collapsing: recent ones spread over about {now:.1f} classes, "
            f"and the frozen models' over {before:.1f}."
        )
    changed = (adapted != frozen)[frozen_confidences[-_WINDOW:] > 0.5]
    if len(changed) >= _LEAST / 2 and (overruled := changed.mean()) > 0.25:
        found.append(
            f"The models have drifted far: they overrule {overruled:.0%} of the frozen models' "
            "confident recent answers."
        )
    if method.needs_mixed_batches and before - 1 < 0.25 * (min(len(frozen), classes) - 1):
        found.append(
            f"Recent pictures seem to be of few classes, which misleads {method.title}: "
            "it expects every batch to mix them."
        )
    return found


def _effective_classes(answers: np.ndarray) -> float:
    shares = np.unique_counts(answers).counts / len(answers)
    return float(1 / np.square(shares).sum())
