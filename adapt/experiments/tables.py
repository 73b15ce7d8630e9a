"""Paired gains, and tables of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from adapt.experiments.run_cache import Mark


@dataclass(frozen=True)
class Score:
    """In points."""

    count: int
    accuracy: float
    frozen: float
    interval: float  # half the width of the paired 95% interval of the gain

    @property
    def gain(self) -> float:
        return self.accuracy - self.frozen

    @property
    def gain_text(self) -> str:
        return f"{self.gain:+.1f} ± {self.interval:.1f}"

    def __str__(self) -> str:
        is_frozen = self.gain == self.interval == 0
        return f"{self.accuracy:.1f}" if is_frozen else f"{self.accuracy:.1f} ({self.gain_text})"


def score(marks: Sequence[Mark]) -> Score:
    """Repeated predictions of one picture are not independent, so they count as one cluster."""
    differences = np.array([mark.right - mark.frozen_right for mark in marks], float)
    residuals: dict[str, float] = defaultdict(float)
    for mark, residual in zip(marks, differences - differences.mean(), strict=True):
        residuals[mark.file] += residual
    error = np.linalg.norm(list(residuals.values())) / len(marks)
    right, frozen = np.mean([(mark.right, mark.frozen_right) for mark in marks], axis=0)
    return Score(len(marks), 100 * right, 100 * frozen, float(196 * error))


def mean(scores: Sequence[Score]) -> Score:
    """Each domain counts the same, whatever its size."""
    return Score(
        sum(s.count for s in scores),
        float(np.mean([s.accuracy for s in scores])),
        float(np.mean([s.frozen for s in scores])),
        float(np.linalg.norm([s.interval for s in scores])) / len(scores),
    )


def by_domain(heading: str, rows: Mapping[str, Mapping[str, Sequence[Mark]]]) -> str:
    domains, lines = list(dict.fromkeys(name for row in rows.values() for name in row)), []
    for title, row in rows.items():
        scores = {name: score(marks) for name, marks in row.items()}
        overall = mean(list(scores.values()))
        lines.append([title, *(scores.get(name, "") for name in domains), overall, overall.count])
    return markdown([heading, *domains, "mean", "predictions"], lines)


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
