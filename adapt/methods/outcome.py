from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Outcome:
    """What a method says of a batch of N pictures, with S sources and C classes."""

    probabilities: Tensor  # N × C
    votes: Tensor | None = None  # S × N × C, each source's own opinion
    pseudo_labels: Tensor | None = None  # N
    gradient_norms: Tensor | None = None  # S; absent when no step was taken
    trust: Tensor | None = None  # from 0 to 1: how far the stream's statistics were believed
    movement: Tensor | None = None  # of the adapted weights in this step, over their size
    power: Tensor | None = None  # to which the probabilities were raised, to calibrate them
    # Of one picture, before its K puzzle steps and after each:
    traced_answers: Tensor | None = None  # (K + 1) × 1 × C
    traced_puzzles: Tensor | None = None  # (K + 1) × 2: the loss, and the share solved

    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}


@dataclass(frozen=True)
class Record:
    """All that a step computed, on the CPU."""

    outcome: Outcome
    frozen_votes: Tensor  # S × N × C
    seconds: float
    device: str

    @property
    def size(self) -> int:
        return sum(t.nbytes for t in (self.frozen_votes, *self.outcome.tensors().values()))


def sharpened(probabilities: Tensor, power: Tensor) -> Tensor:
    """No answer changes."""
    return (probabilities.log() * power).softmax(-1)
