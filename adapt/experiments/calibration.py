"""How far a method's confidence is from how often it is right."""

from collections.abc import Mapping, Sequence

import numpy as np

from adapt.data.target import TargetSet
from adapt.evaluation.result import Prediction
from adapt.experiments import tables
from adapt.experiments.run_cache import RunCache

_BINS = 10


def error(predictions: Sequence[Prediction]) -> float:
    """Expected calibration error (Guo et al., 2017), in points, over bins of equal width."""
    confidence = np.array([p.confidence for p in predictions])
    gaps = confidence - [p.prediction == p.label for p in predictions]
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return 100 * np.abs(np.bincount(bins, gaps)).sum() / len(predictions)


def table(cache: RunCache, sets: Mapping[str, TargetSet], methods: Sequence[str]) -> str:
    rows = []
    for method in methods:
        runs = [cache.results(n, [each], method=method)[0].predictions for n, each in sets.items()]
        pairs = (np.mean([(p.confidence, p.prediction == p.label) for p in run], 0) for run in runs)
        pooled = [prediction for run in runs for prediction in run]
        shown = (f"{100 * sure:.0f} / {100 * right:.0f}" for sure, right in pairs)
        rows.append([method, *shown, f"{error(pooled):.1f}", len(pooled)])
    header = ["confidence / accuracy", *sets, "calibration error", "predictions"]
    return tables.markdown(header, rows)
