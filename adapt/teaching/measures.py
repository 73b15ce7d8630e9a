"""What a lesson can make claims about. Some measures can be of one source: accuracy.photo."""

from collections.abc import Callable, Sequence

import numpy as np

from adapt.errors import Refusal
from adapt.evaluation.result import Result, StepResult


def _mean(steps: Sequence[StepResult], value: Callable[[StepResult], float | None]) -> float:
    pairs = [(found, step.images) for step in steps if (found := value(step)) is not None]
    if not pairs:
        raise Refusal("This run has nothing to take that measure from.")
    values, weights = zip(*pairs, strict=True)
    return float(np.average(values, weights=weights))


def _accuracy(steps: Sequence[StepResult], source: str) -> float:
    return _mean(steps, lambda step: step.source_accuracy.get(source) if source else step.accuracy)


def _frozen_accuracy(run: Result, source: str) -> float:
    return _mean(
        run.steps, lambda s: s.frozen_source_accuracy.get(source) if source else s.frozen_accuracy
    )


def _gradient_share(run: Result, source: str) -> float:
    def share(step: StepResult) -> float | None:
        norms = step.gradient_norms
        return norms[source] / sum(norms.values()) if source in norms else None

    return _mean(run.steps, share)


def _practice(field: str, at: int) -> Callable[[Result, str], float]:
    return lambda run, _: _mean(
        run.steps, lambda step: getattr(step.practice[at], field) if step.practice else None
    )


_MEASURES: dict[str, Callable[[Result, str], float]] = {
    "accuracy": lambda run, source: _accuracy(run.steps, source),
    "late_accuracy": lambda run, source: _accuracy(run.steps[len(run.steps) // 2 :], source),
    "best_source_accuracy": lambda run, _: max(_accuracy(run.steps, name) for name in run.sources),
    "frozen_accuracy": _frozen_accuracy,
    "gradient_share": _gradient_share,
    "overruled": lambda run, source: _mean(run.steps, lambda step: step.overruled.get(source)),
    "fixed": lambda run, _: sum(p.is_fixed for p in run.predictions) / run.images,
    "broken": lambda run, _: sum(p.is_broken for p in run.predictions) / run.images,
    "solved_before": _practice("puzzles_solved", 0),
    "solved_after": _practice("puzzles_solved", -1),
    "belief_before": _practice("label_probability", 0),
    "belief_after": _practice("label_probability", -1),
}


def check_name(name: str) -> None:
    if name.partition(".")[0] not in _MEASURES:
        raise Refusal(f"There is no measure '{name}': choose from {', '.join(_MEASURES)}.")


def measure(run: Result, name: str) -> float:
    kind, _, source = name.partition(".")
    return _MEASURES[kind](run, source)
