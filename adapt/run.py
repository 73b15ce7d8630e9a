"""A run: settings and a target set in, step records out. Everything else iterates this."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from adapt import frozen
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
        self.notes: list[str] = []  # join the result's warnings
        backend, is_episodic = self.models[0].backend, self.plan.method.learns_from_each_picture
        at_once = 1 if settings.trace else backend.pictures_in_flight
        self.batches = stream.batched(
            self.pictures, at_once if is_episodic else settings.batch_size
        )
        self._answers, self._prototypes = answers, prototypes(self.models)
        self._stepper: Stepper | None = None
        self._resume(Stepper(self.plan, self.models))

    def __iter__(self) -> Iterator[Step]:
        return self

    def __next__(self) -> Step:
        if self.is_complete or self._stepper is None:
            raise StopIteration
        try:
            self.add(self._record(self._stepper))
        except BaseException:
            self._stepper = None  # it is half-way through a step, so the run ends here
            raise
        if self.is_complete:
            self._stepper = None
        return self.steps[-1]

    def add(self, record: Record) -> None:
        """Scores the next step, whether it was computed here or replayed."""
        index = len(self.steps)
        self.steps.append(score_step(self.plan, index, self.batches[index], record))

    def is_paused_at(self, steps: int) -> bool:
        return self._stepper is not None and self._stepper.taken == len(self.steps) == steps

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
        """Of the steps so far, or the first `steps`. There must be one."""
        total, taken = len(self.pictures), self.steps[:steps]
        return summarise(self.plan, self.target, total, taken, self._prototypes, self.notes)

    def finish(self) -> Result:
        for _ in self:
            pass
        return self.result()

    def _resume(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._pixels = stream.decoded(self.batches[stepper.taken :], self.plan.size)

    def _record(self, stepper: Stepper) -> Record:
        started, pictures = time.perf_counter(), self.batches[stepper.taken]
        record = stepper.step(self.models, pictures, next(self._pixels), self._answers)
        return replace(record, seconds=time.perf_counter() - started)


def arriving(target: TargetSet, settings: Settings) -> Sequence[Picture]:
    """The pictures that a run meets, in order and under its shift."""
    pictures = stream.ordered(target.pictures, settings.order, settings.seed, settings.limit)
    if all(picture.blank for picture in pictures):
        subject = "The picture is" if len(pictures) == 1 else "Every picture is"
        raise Refusal(f"{subject} blank, one flat colour, so there is nothing to recognise.")
    return [shifted(picture, settings) for picture in pictures]


def shifted(picture: Picture, settings: Settings) -> Picture:
    return picture.shifted(settings.shift, settings.severity, settings.seed)
