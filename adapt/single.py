"""GeOS on one picture, an iteration at a time, with what there is to see along the way."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend import refusing_out_of_memory
from adapt.data import stream
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.methods import geos
from adapt.methods.outcome import Outcome
from adapt.models.pack import Pack
from adapt.plan import make_plan
from adapt.run import refuse_if_blank, refuse_if_diverged
from adapt.settings import Settings


@dataclass(frozen=True)
class Answer:
    probabilities: np.ndarray
    activation: np.ndarray  # 7 × 7, from 0 to 1: the evidence for the likeliest class

    @property
    def choice(self) -> int:
        return int(self.probabilities.argmax())


@dataclass(frozen=True)
class Guess:
    """The network's probabilities over the permutations, for one scramble."""

    before: np.ndarray
    after: np.ndarray | None
    is_posed: bool


class SingleRun:
    def __init__(self, target: TargetSet, settings: Settings, pack: Pack) -> None:
        refuse_if_blank(target.pictures)
        self.plan = make_plan(pack, target, settings)
        if self.plan.method.kind != "ges":
            raise Refusal(f"{self.plan.method.name} needs a stream of pictures: use a folder.")
        (self._model,) = models = self.plan.load()
        self.permutations: list[list[int]] = self._model.weights["permutations"].int().tolist()
        self.iterations = 0
        self.losses: list[float] = []  # before the first step and after each, on the posed puzzles
        self.solved: list[float] = []
        with refusing_out_of_memory():
            images = self._model.normalise(stream.stacked(target.pictures[:1], self.plan.size))
            frozen = geos.Episode(geos.start(models, Settings()), images)
            self._episode = frozen
            if not self.plan.method.is_frozen:
                state = self.plan.method.start(models, self.plan.settings)
                self._episode = geos.Episode(state, images)
            self.frozen = self._answer(frozen)
            self.unstepped = self.adapted = self._answer(self._episode)

    @property
    def posed(self) -> list[int]:
        return self._episode.state.posed.tolist()

    def advance(self, iterations: int) -> None:
        episode = self._episode
        with refusing_out_of_memory():
            for _ in range(0 if self.plan.method.is_frozen else iterations):
                if self.plan.settings.scrambles:  # it learns from other puzzles than are scored
                    self._measure()
                self._measure(episode.learn())
                self.iterations += 1
            self._measure()
            self.adapted = self._answer(episode)

    def guess(self, permutation: int) -> Guess:
        features, posed = self._episode.puzzles()
        indices = posed.tolist()
        is_posed = permutation in indices
        if not is_posed:
            extra = self._episode.features_of(posed.new_tensor([permutation]))
            features, indices = torch.cat([features, extra]), [*indices, permutation]

        def probabilities(adapted: bool) -> np.ndarray:
            scores = self._episode.guess(features, adapted)[0, indices.index(permutation)]
            return scores.softmax(0).cpu().numpy()

        after = probabilities(True) if self.iterations else None
        return Guess(probabilities(False), after, is_posed)

    def _measure(self, scores: Tensor | None = None) -> None:
        """Once for each number of steps taken. `learn` has often computed the scores already."""
        if len(self.losses) > self.iterations:
            return
        features, answers = self._episode.puzzles()
        scores = (self._episode.guess(features) if scores is None else scores)[0]
        self.losses.append(F.cross_entropy(scores, answers).item())
        self.solved.append((scores.argmax(1) == answers).float().mean().item())

    def _answer(self, episode: geos.Episode) -> Answer:
        probabilities, feature_map = episode.answer()
        refuse_if_diverged(Outcome(probabilities, movement=episode.movement()), self.plan)
        weights = self._model.weights["classifier.weight"][probabilities[0].argmax()]
        evidence = (feature_map[0].float() * weights[:, None, None]).sum(0).relu()
        activation = evidence / evidence.max().clamp_min(1e-6)
        return Answer(probabilities[0].cpu().numpy(), activation.cpu().numpy())
