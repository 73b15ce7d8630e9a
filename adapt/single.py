"""GeOS on one picture, an iteration at a time, with what there is to see along the way."""

from dataclasses import dataclass

import numpy as np
import torch

from adapt.backend import computing, heap
from adapt.data import stream
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.methods import geos
from adapt.methods.outcome import Outcome
from adapt.models import puzzles
from adapt.models.pack import Pack
from adapt.plan import make_plan
from adapt.run import arriving
from adapt.settings import Settings
from adapt.stepping import refuse_if_diverged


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
        self.picture = arriving(target, settings)[0]
        self.plan = make_plan(pack, target, settings)
        if self.plan.method.kind != "ges":
            raise Refusal(f"{self.plan.method.name} needs a stream of pictures: use a folder.")
        if not pack.has_puzzles:
            raise Refusal(f"The pack {pack.name} has no puzzles to show: use a folder.")
        (self._model,) = models = self.plan.load()
        self.puzzles = puzzles.described(self._model)
        self.iterations, self.has_advanced = 0, False
        self.posed: list[int] = []  # a list, since only the computing thread may read a device
        self.losses: list[float] = []  # before the first step and after each, on the posed puzzles
        self.solved: list[float] = []
        with computing():
            images = self._model.normalise(stream.stacked([self.picture], self.plan.size))
            frozen = geos.start(models, Settings(), geos.Recipe(learning_layers=())).begin(images)
            self._episode = frozen
            if not self.plan.method.is_frozen:
                self._episode = self.plan.method.start(models, self.plan.settings).begin(images)
            if self.plan.method.practises_puzzles:
                self.posed = self._episode.state.posed.tolist()
            self.frozen = self._answer(frozen)
            self.unstepped = self.adapted = self._answer(self._episode)

    def advance(self, iterations: int) -> None:
        episode, method = self._episode, self.plan.method
        with computing():
            for _ in range(0 if method.rate is None else iterations):
                if method.practises_puzzles:
                    self._note(*episode.marked_step().tolist())
                else:
                    episode.learn()
                self.iterations += 1
            if method.practises_puzzles:
                self._note(*episode.marks().tolist())
            self.adapted, self.has_advanced = self._answer(episode), True
        heap.count_step()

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

        after = probabilities(True) if self.iterations and self.posed else None
        return Guess(probabilities(False), after, is_posed)

    def _note(self, loss: float, solved: float) -> None:
        """Once for each number of steps taken."""
        if len(self.losses) == self.iterations:
            self.losses.append(loss)
            self.solved.append(solved)

    def _answer(self, episode: geos.Episode) -> Answer:
        probabilities, feature_map = episode.answer()
        refuse_if_diverged(Outcome(probabilities, movement=episode.movement()), self.plan)
        weights = self._model.weights["classifier.weight"][probabilities[0].argmax()]
        evidence = (feature_map[0].float() * weights[:, None, None]).sum(0).relu()
        activation = evidence / evidence.max().clamp_min(1e-6)
        return Answer(probabilities[0].cpu().numpy(), activation.cpu().numpy())
