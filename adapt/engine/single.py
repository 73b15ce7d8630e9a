"""GeOS on one picture, an iteration at a time, with what there is to see along the way."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from adapt.backend import computing, heap, turns
from adapt.data import stream
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.engine.plan import Plan, make_plan
from adapt.engine.run import arriving
from adapt.engine.stepping import refuse_if_diverged
from adapt.engine.summary import summarise
from adapt.errors import Refusal
from adapt.evaluation.feature_map import prototypes
from adapt.evaluation.result import Practice, Result
from adapt.evaluation.scoring import score_step
from adapt.methods import geos
from adapt.methods.outcome import Outcome, Record
from adapt.models import puzzles
from adapt.models.networks import Model
from adapt.models.pack import Pack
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

    puzzle: int
    before: np.ndarray
    after: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A run as it stood, which any thread may read while the run goes on."""

    plan: Plan
    picture: Picture
    puzzles: list[puzzles.Puzzle]
    posed: list[int]
    iterations: int
    has_advanced: bool
    losses: tuple[float, ...]
    solved: tuple[float, ...]
    frozen: Answer
    unstepped: Answer
    adapted: Answer
    guess: Guess | None
    prototypes: list[tuple[float, float]]
    seconds: float
    device: str

    @property
    def settings(self) -> Settings:
        """Those that give this answer in one run."""
        return self.plan.method.applicable(replace(self.plan.settings, iterations=self.iterations))

    def result(self) -> Result:
        plan = replace(self.plan, settings=self.settings)
        now, before = (torch.tensor(a.probabilities)[None] for a in (self.adapted, self.frozen))
        record = Record(Outcome(now), before[None], self.seconds, self.device)
        step = score_step(plan.method, plan.pack.classes, plan.checkpoints, [self.picture], record)
        practice = [
            Practice(puzzle_loss=loss, puzzles_solved=solved, accuracy=None, label_probability=None)
            for loss, solved in zip(self.losses, self.solved, strict=True)
        ]
        step = replace(step, scores=step.scores.model_copy(update={"practice": practice}))
        return summarise(plan, TargetSet((self.picture,)), 1, [step], self.prototypes, ())


class SingleRun:
    def __init__(self, target: TargetSet, settings: Settings, pack: Pack) -> None:
        self.picture = arriving(target, settings)[0]
        self.plan = make_plan(pack, target, settings)
        if self.plan.method.is_stream:
            raise Refusal(f"{self.plan.method.name} needs a stream of pictures: use a folder.")
        if not pack.has_puzzles:
            raise Refusal(f"The pack {pack.name} has no puzzles to show: use a folder.")
        (model,) = self.plan.load()
        assert isinstance(model, Model)
        self._model, models = model, [model]
        self.puzzles = puzzles.described(self._model)
        self.iterations, self.has_advanced, self._seconds = 0, False, 0.0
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
        episode, method, started = self._episode, self.plan.method, turns.clock()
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
        self._seconds += turns.clock() - started
        heap.count_step()

    def snapshot(self, puzzle: int | None = None) -> Snapshot:
        return Snapshot(
            self.plan,
            self.picture,
            self.puzzles,
            self.posed,
            self.iterations,
            self.has_advanced,
            tuple(self.losses),
            tuple(self.solved),
            self.frozen,
            self.unstepped,
            self.adapted,
            None if puzzle is None else self.guess(puzzle % len(self.puzzles)),
            prototypes([self._model]),
            self._seconds,
            self._model.backend.device,
        )

    def guess(self, permutation: int) -> Guess:
        features, posed = self._episode.puzzles()
        indices = posed.tolist()
        if permutation not in indices:
            extra = self._episode.features_of(posed.new_tensor([permutation]))
            features, indices = torch.cat([features, extra]), [*indices, permutation]

        def probabilities(adapted: bool) -> np.ndarray:
            scores = self._episode.guess(features, adapted)[0, indices.index(permutation)]
            return scores.softmax(0).cpu().numpy()

        after = probabilities(True) if self.iterations and self.posed else None
        return Guess(permutation, probabilities(False), after)

    def _note(self, loss: float, solved: float) -> None:
        """Once for each number of steps taken."""
        if len(self.losses) == self.iterations:
            self.losses.append(loss)
            self.solved.append(solved)

    def _answer(self, episode: geos.Episode) -> Answer:
        probabilities, feature_map = episode.answer()
        outcome = Outcome(probabilities, movement=episode.movement())
        refuse_if_diverged(outcome, self.plan.method, self.plan.settings)
        weights = self._model.weights["classifier.weight"][probabilities[0].argmax()]
        evidence = (feature_map[0].float() * weights[:, None, None]).sum(0).relu()
        activation = evidence / evidence.max().clamp_min(1e-6)
        return Answer(probabilities[0].cpu().numpy(), activation.cpu().numpy())
