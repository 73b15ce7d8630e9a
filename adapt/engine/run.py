"""A run: settings and a target set in, step records out. Everything else iterates this."""

import contextlib
import math
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from torch import Tensor

from adapt.backend import computing, turns
from adapt.backend.choice import fallback_note
from adapt.data import stream
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.engine import frozen
from adapt.engine.plan import make_plan
from adapt.engine.state import Saved
from adapt.engine.stepping import Stepper
from adapt.engine.summary import summarise
from adapt.errors import Refusal
from adapt.evaluation.feature_map import prototypes
from adapt.evaluation.result import Result
from adapt.evaluation.scoring import Step, score_step
from adapt.files import write_whole
from adapt.methods.ensemble import Learner, learners_of
from adapt.methods.outcome import Record
from adapt.models.model_set import ModelSet
from adapt.models.opening import open_set
from adapt.models.source import Source
from adapt.settings import Settings

_RECORDS = 32e6  # bytes of them that a run keeps


class Run:
    """Iterate it to adapt one batch at a time."""

    def __init__(
        self,
        target: TargetSet,
        settings: Settings,
        pack: ModelSet | None = None,
        answers: frozen.Answers = frozen.SHARED,
        resumed: Saved | None = None,
    ) -> None:
        pack = pack or open_set(settings)
        target = target.relabelled(dict(settings.labels), pack.classes)
        earlier = resumed.description.batches if resumed else 0
        self.plan = replace(make_plan(pack, target, settings), earlier=earlier)
        self.target = target.scored_on(set(self.plan.pack.classes))
        self.pictures = arriving(self.target, settings)
        self.models = self.plan.load()
        self.steps: list[Step] = []
        self.steps_wanted = math.inf  # by its caller, for a run that computes ahead
        self.notes = list(filter(None, [fallback_note(settings.device)]))  # join the warnings
        backend, is_episodic = self.models[0].backend, self.plan.method.learns_from_each_picture
        at_once = 1 if settings.trace else backend.pictures_in_flight
        self.batches = stream.batched(
            self.pictures, at_once if is_episodic else settings.batch_size
        )
        self._answers, self._prototypes = answers, prototypes(self.models)
        self._stepper: Stepper | None = None
        self._pixels: Iterator[Tensor] = iter(())
        self._aside: IO[bytes] | None = None
        self._recorded = 0
        stepper = Stepper(self.plan, self.models)
        if resumed:
            if resumed.matching(stepper.active) != stepper.active:
                names = ", ".join(resumed.description.sources)
                raise Refusal(f"This state needs its models in the order {names}.")
            with computing():
                stepper.state = resumed.restored(stepper.state, self.models)
        self._resume(stepper)

    def __iter__(self) -> Iterator[Step]:
        return self

    def __next__(self) -> Step:
        if self.is_complete or (stepper := self._current()) is None:
            raise StopIteration
        self._stepper = None  # half-way through a step it is of no use, so a failure ends the run
        step = self.add(self._record(stepper))
        self._stepper = self._stepper or stepper
        return step

    def state(self) -> Saved:
        """What the method has learned so far."""
        self.check_can_be_saved()
        stepper = self._current()
        if stepper is None or stepper.taken != len(self.steps):
            raise Refusal("This run was cut off within a batch, so it has no state to save.")
        batches, settings = self.plan.earlier + stepper.taken, self.plan.settings
        return Saved.of(stepper.state, stepper.active, settings=settings, batches=batches)

    def learners(self) -> list[Learner]:
        """Each source, with copies of the tensors that the method has changed so far."""
        stepper = self._current()
        assert stepper is not None
        adapted = {learner.source: learner.own for learner in learners_of(stepper.state)}
        copies = []
        for source in stepper.active:
            assert isinstance(source, Source)
            copies.append(learner := Learner.fresh(source, source.scales_and_shifts(), "adam"))
            for name in adapted.get(source, {}).keys() & source.weights.keys():
                learner.own[name].copy_(adapted[source][name])
        return copies

    def release(self) -> None:
        """Lets the state of a complete run go."""
        self._stepper = None

    def check_can_be_saved(self) -> None:
        if not self.plan.method.is_stream:
            raise Refusal(
                f"{self.plan.method.name} starts afresh on each picture, so it has no state to "
                "save: choose a stream method, such as tepla-plus."
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(Path(path).expanduser(), self.state().encoded())

    def set_aside(self) -> None:
        """Frees the memory of a paused run. The file has no name, and goes when the run does."""
        if self._stepper is not None:
            with contextlib.ExitStack() as cleanup:
                file = cleanup.enter_context(tempfile.TemporaryFile())
                file.write(self._stepper.packed())
                file.flush()
                weakref.finalize(self, cleanup.pop_all().close)
            self._aside, self._stepper, self._pixels = file, None, iter(())

    def _current(self) -> Stepper | None:
        if self._aside:
            with self._aside as file:
                file.seek(0)
                self._aside = None
                self._resume(Stepper.unpacked(file.read(), self.models))
        return self._stepper

    def add(self, record: Record) -> Step:
        """Scores the next step, whether it was computed here or replayed."""
        plan, index = self.plan, len(self.steps)
        sources, pictures = plan.checkpoints_at(index), self.batches[index]
        step = score_step(plan.method, plan.pack.classes, sources, pictures, record)
        self._recorded += record.size
        self.steps.append(step if self._recorded <= _RECORDS else replace(step, record=None))
        return step

    def is_paused_at(self, steps: int) -> bool:
        stepper = self._current() if len(self.steps) == steps else None
        return stepper is not None and stepper.taken == steps

    def take_over(self, other: "Run") -> None:
        """Goes on from where `other` is, whose settings must agree with ours so far."""
        assert other._stepper is not None
        stepper = Stepper.unpacked(other._stepper.packed(), self.models)
        stepper.plan, self.steps = self.plan, list(other.steps)
        self._resume(stepper)

    @property
    def is_complete(self) -> bool:
        return len(self.steps) == len(self.batches)

    def result(self, steps: int | None = None) -> Result:
        """Of the steps so far, or the first `steps`."""
        total, taken = len(self.pictures), self.steps[:steps]
        if not taken:
            raise Refusal("This run has no result yet: take a step first, or call finish().")
        return summarise(self.plan, self.target, total, taken, self._prototypes, self.notes)

    def finish(self) -> Result:
        for _ in self:
            pass
        return self.result()

    def _resume(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._pixels = stream.decoded(self.batches[stepper.taken :], self.plan.framings)

    def _record(self, stepper: Stepper) -> Record:
        started, pictures = turns.clock(), self.batches[stepper.taken]
        record = stepper.step(self.models, pictures, next(self._pixels), self._answers)
        return replace(record, seconds=turns.clock() - started)


def arriving(target: TargetSet, settings: Settings) -> Sequence[Picture]:
    """The pictures that a run meets, in order and under its shift."""
    pictures = stream.ordered(target.pictures, settings.order, settings.seed, settings.limit)
    if all(picture.blank for picture in pictures):
        subject = "The picture is" if len(pictures) == 1 else "Every picture is"
        raise Refusal(f"{subject} blank, one flat colour, so there is nothing to recognise.")
    return [shifted(picture, settings) for picture in pictures]


def shifted(picture: Picture, settings: Settings) -> Picture:
    return picture.shifted(settings.shift, settings.severity, settings.seed)
