"""Signs, without labels, that adaptation is going wrong."""

import numpy as np

from adapt.methods import Method

_WINDOW, _LEAST = 64, 16  # recent pictures


def signs(adapted: np.ndarray, frozen: np.ndarray, method: Method) -> list[str]:
    """From N × C probabilities, oldest first."""
    adapted, frozen = adapted[-_WINDOW:], frozen[-_WINDOW:]
    if len(adapted) < _LEAST:
        return []
    found = []
    now, before = _effective_classes(adapted), _effective_classes(frozen)
    if before >= 2 and now < 0.55 * before:
        found.append(
            f"Predictions are collapsing: recent ones spread over about {now:.1f} classes, "
            f"and the frozen models' over {before:.1f}."
        )
    changed = (adapted.argmax(1) != frozen.argmax(1))[frozen.max(1) > 0.5]
    if len(changed) >= _LEAST / 2 and (overruled := changed.mean()) > 0.25:
        found.append(
            f"The models have drifted far: they overrule {overruled:.0%} of the frozen models' "
            "confident recent answers."
        )
    if method.needs_mixed_batches and before - 1 < 0.25 * (min(frozen.shape) - 1):
        found.append(
            f"Recent pictures seem to be of few classes, which misleads {method.title}: "
            "it expects every batch to mix them."
        )
    return found


def _effective_classes(probabilities: np.ndarray) -> float:
    shares = np.bincount(probabilities.argmax(1)) / len(probabilities)
    return float(1 / np.square(shares).sum())
