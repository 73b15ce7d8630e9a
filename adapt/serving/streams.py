"""A run that several visitors may follow, and each visitor's own place in it."""

import contextvars
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from adapt.data.target import TargetSet
from adapt.engine.run import Run
from adapt.errors import Refusal
from adapt.evaluation.result import Result
from adapt.evaluation.scoring import Step
from adapt.serving.scheduler import Job, Priority
from adapt.settings import Settings

REPLAY_SECONDS = 3  # so that a replay's curves still grow before the eye


class Work(Job):
    """Its run is set up on its first turn, so that loading models waits in line too."""

    def __init__(
        self,
        start: Callable[[], Run],
        memory: float,
        peak: float,
        key: str | None,
        keep: Callable[[Run], None],
    ) -> None:
        super().__init__(iter(()), Priority.WARM_UP, memory, peak)
        self.key, self.is_replay = key, False
        self.run: Run | None = None
        self.followers: set[Stream] = set()
        self.context = contextvars.Context()  # of the visitor whose GPU quota it spends
        self._start, self._keep = start, keep

    def step(self) -> None:
        self.run = run = self.run or self._start()
        run.steps_wanted = self.allowed + 1
        self.context.run(next, run)
        if run.is_complete:
            self._keep(run)
            raise StopIteration

    def set_aside(self) -> None:
        try:
            if self.run:
                self.run.set_aside()
        except OSError as error:
            logging.warning("A paused run stays in memory: %s", error)

    def take_over(self, other: Run, steps: int) -> None:
        """If `other` has gone further, for another follower, this work starts afresh instead."""
        if self.run is None and other.is_paused_at(steps):
            run = self._start()
            run.take_over(other)
            self.run, self.taken = run, steps

    @property
    def done(self) -> int:
        """The last step counts once the run has been kept, so that its state can be fetched."""
        is_over, steps = self.is_over, len(self.run.steps) if self.run else 0
        return steps - bool(self.run and steps == len(self.run.batches) and not is_over)


@dataclass(frozen=True)
class Seen:
    """A run as far as one visitor has seen it. A saved run has no steps."""

    result: Result
    steps: list[Step]


class Stream:
    def __init__(
        self, work: Work, target: TargetSet, settings: Settings, priority: Priority
    ) -> None:
        self.work, self.target, self.settings, self.priority = work, target, settings, priority
        self.wanted: float = 0  # steps, from the start
        self.is_stopped = False
        self._since = (0, 0.0)  # the steps shown, and the time, when more were last wanted

    def want(self, more: float) -> None:
        self.start_at(self.shown)
        self.wanted += more

    def start_at(self, steps: int) -> None:
        self._since, self.wanted = (steps, time.monotonic()), steps

    @property
    def shown(self) -> int:
        ready: float = self.work.done
        if self.work.is_replay:
            steps, at = self._since
            ready = min(ready, steps + 1 + ready * (time.monotonic() - at) / REPLAY_SECONDS)
        return math.floor(min(ready, self.wanted))

    @property
    def is_complete(self) -> bool:
        return self.work.run is not None and self.shown == len(self.work.run.batches)

    @property
    def refusal(self) -> Refusal | None:
        """Another follower may have met one further on, which is not yet this visitor's."""
        return self.work.refusal if self.wanted > self.work.done else None

    @property
    def has_ended(self) -> bool:
        return self.is_stopped or self.is_complete or self.refusal is not None

    @property
    def is_busy(self) -> bool:
        return not self.has_ended and self.shown < self.wanted

    def seen(self, steps: int | None = None) -> Seen:
        """There must be a step to see."""
        run, steps = self.work.run, steps or self.shown
        assert run is not None and steps
        return Seen(run.result(steps), run.steps[:steps])
