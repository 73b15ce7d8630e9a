"""A run: settings and a target set in, step records out. Everything else iterates this."""

import contextlib
import math
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

from torch import Tensor

from adapt import frozen
from adapt.backend import turns
from adapt.backend.choice import fallback_note
from adapt.data import stream
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.feature_map import prototypes
from adapt.models.pack import Pack, open_pack
from adapt.plan import make_plan
from adapt.result import Result
from adapt.scoring import Step, score_step, summarise
from adapt.settings import Settings
from adapt.stepping import Record, Stepper


class Run:
    """Iterate it to adapt one batch at a time."""

    def __init__(
        self,
        target: TargetSet,
        settings: Settings,
        pack: Pack | None = None,
        answers: frozen.Answers = frozen.SHARED,
    ) -> None:
        pack = pack or open_pack(settings.pack)
        self.target = target.relabelled(dict(settings.labels), pack.classes)
        self.plan = make_plan(pack, self.target, settings)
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
        self._resume(Stepper(self.plan, self.models))

    def __iter__(self) -> Iterator[Step]:
        return self

    def __next__(self) -> Step:
        if self.is_complete or (stepper := self._current()) is None:
            raise StopIteration
        self._stepper = None  # half-way through a step it is of no use, so a failure ends the run
        self.add(self._record(stepper))
        self._stepper = None if self.is_complete else self._stepper or stepper
        return self.steps[-1]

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

    def add(self, record: Record) -> None:
        """Scores the next step, whether it was computed here or replayed."""
        index = len(self.steps)
        self.steps.append(score_step(self.plan, index, self.batches[index], record))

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
        self._pixels = stream.decoded(self.batches[stepper.taken :], self.plan.size)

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
