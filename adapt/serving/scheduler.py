"""Visitors' work takes turns, and only one piece of it computes at a time.

Two runs at once would fight over the same cores. A turn is a step or, on a CPU, a second of a long
step, which then waits on its thread while another thread serves the rest. Drawing happens on other
threads still, so a slow browser never holds up a run.
"""

import atexit
import itertools
import logging
import math
import operator
import threading
import time
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial

from adapt.backend import turns
from adapt.errors import Refusal

TURN_SECONDS = 1.0
QUICK_TURNS = 3  # after which a single picture no longer goes ahead of the streams
_BESIDE_THE_LARGEST = 0.15  # of the steps' memory: what others may take while it is under way


class Priority(IntEnum):
    SINGLE_PICTURE = 0
    LECTURER = 1
    STREAM = 2
    WARM_UP = 3


class _Abandoned(Exception):
    """Ends a step that nobody is waiting for."""


class Job:
    """An iterator, of which the scheduler takes as many steps as it is allowed."""

    def __init__(
        self, steps: Iterator[object], priority: Priority, memory: float = 0, peak: float = 0
    ) -> None:
        self.steps, self.priority = steps, priority
        self.memory = memory  # the bytes that it holds between its steps
        self.peak = peak  # and that it takes during one
        self.allowed: float = 0
        self.taken = 0
        self.turn = 0
        self.interruptions = 0
        self.is_working = False  # in a step, if perhaps waiting to go on with it
        self.is_over = False
        self.refusal: Refusal | None = None

    def step(self) -> None:
        next(self.steps)

    def set_aside(self) -> None:
        """Frees its `memory` until its next step."""

    @property
    def is_busy(self) -> bool:
        return self.is_working or (self.allowed > 0 and not self.is_over)


class Scheduler:
    def __init__(self, memory: float = math.inf, step_memory: float = math.inf) -> None:
        self._memory, self._step_memory, self._is_closed = memory, step_memory, False
        self._holding: set[Job] = set()
        self._working: set[Job] = set()
        self._waiting: set[Job] = set()
        self._changed = threading.Condition()
        self._turns = itertools.count()
        self._current: Job | None = None
        self._turn_ends = 0.0
        self._start_thread()
        atexit.register(self._finish_steps)

    def allow(self, job: Job, steps: float = math.inf) -> None:
        """0 pauses the job after the step that it is in."""
        with self._changed:
            job.allowed = steps
            self._enqueue(job)

    def allow_up_to(self, job: Job, steps: float) -> None:
        """Counted from the job's start."""
        with self._changed:
            self.allow(job, max(0, steps - job.taken))

    def stop(self, job: Job) -> None:
        with self._changed:
            job.is_over = True
            self._enqueue(job)

    def wait(self, job: Job, seconds: float | None = None) -> bool:
        """Until the job is no longer busy, which is then true."""
        return self.wait_for(lambda: not job.is_busy, seconds)

    def wait_for(self, condition: Callable[[], bool], seconds: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, seconds)

    def has_room_for(self, job: Job) -> bool:
        """Paused jobs do not count, since they are set aside when their room is needed."""
        with self._changed:
            held = sum(other.memory for other in self._holding if other.is_busy)
            is_free = job in self._holding or not (job.memory and held)
            return is_free or held + job.memory <= self._memory

    def ahead_of(self, *jobs: Job) -> int:
        """How many turns of other jobs come before the next one of any of these."""
        with self._changed:
            places = [_place(job) for job in jobs if job in self._waiting]
            if not places or self._current in jobs:
                return 0
            others = [other for other in self._waiting if _place(other) < min(places)]
            is_taken = self._current is not None and self._current.priority != Priority.WARM_UP
            return len(others) + is_taken

    def call[T](self, work: Callable[[], T]) -> T:
        """One short piece of work, ahead of the streams."""
        results: list[T] = []
        job = Job(map(results.append, map(operator.call, [work])), Priority.SINGLE_PICTURE)
        self.allow(job, 1)
        self.wait(job)
        self.stop(job)
        if job.refusal:
            raise job.refusal
        return results[0]

    def _finish_steps(self) -> None:
        """PyTorch aborts the process if Python ends while it is computing."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._working)

    def _can_go(self, job: Job) -> bool:
        if job.is_working:
            return True
        peaks = [job.peak, *(other.peak for other in self._working)]
        beside = sum(peaks) - max(peaks)
        is_crowded = (
            sum(peaks) > self._step_memory or beside > self._step_memory * _BESIDE_THE_LARGEST
        )
        if self._is_closed or (beside and is_crowded):
            return False
        return job.priority <= Priority.LECTURER or self.has_room_for(job)

    def _next(self) -> Job | None:
        return min(filter(self._can_go, self._waiting), key=_place, default=None)

    def _enqueue(self, job: Job) -> None:
        if job.is_over:
            self._holding.discard(job)
        if job.is_working:
            pass  # it queues when it gives way, and again when its step has ended
        elif job.is_over or job.allowed <= 0:
            self._waiting.discard(job)
        elif job not in self._waiting:
            job.turn = next(self._turns)
            self._waiting.add(job)
        self._changed.notify_all()

    def _start_thread(self) -> None:
        def work() -> None:
            while self._take_a_step():  # in a call, so that no finished job stays referenced
                pass

        threading.Thread(target=work, name="compute", daemon=True).start()

    def _take_a_step(self) -> bool:
        """False if the turn has gone to a step that waits on a thread of its own."""
        with self._changed:
            self._current = job = self._changed.wait_for(self._next)
            assert job is not None
            self._waiting.remove(job)
            self._turn_ends = time.monotonic() + TURN_SECONDS
            if job.is_working:
                self._changed.notify_all()
                return False
            job.allowed, job.taken, job.is_working = job.allowed - 1, job.taken + 1, True
            self._working.add(job)
            self._holding.add(job)
            paused = self._evicted()
        self._compute(job, paused)
        with self._changed:
            self._current, job.is_working = None, False
            self._working.remove(job)
            self._enqueue(job)
        return True

    def _evicted(self) -> list[Job]:
        """The paused jobs that must make room, the longest paused first."""
        evicted = []
        for job in sorted(self._holding, key=lambda job: job.turn):
            if not job.is_busy and sum(other.memory for other in self._holding) > self._memory:
                self._holding.remove(job)
                evicted.append(job)
        return evicted

    def _compute(self, job: Job, paused: list[Job]) -> None:
        try:
            for other in paused:
                other.set_aside()
            with turns.giving_way(partial(self._give_way, job)):
                job.step()
        except (StopIteration, _Abandoned):
            job.is_over = True
        except Refusal as refusal:
            job.refusal, job.is_over = Refusal(str(refusal)), True  # without its frames' tensors
        except Exception:
            logging.exception("A step failed.")
            failure = Refusal("The run failed on the server: try again, or tell its operator.")
            job.refusal, job.is_over = failure, True

    def _give_way(self, job: Job) -> None:
        with self._changed:
            if time.monotonic() > self._turn_ends and not job.is_over:
                job.interruptions, job.turn = job.interruptions + 1, next(self._turns)
                self._turn_ends = time.monotonic() + TURN_SECONDS
                if (other := self._next()) and _place(other) < _place(job):
                    self._waiting.add(job)
                    self._current = None
                    self._start_thread()
                    self._changed.wait_for(lambda: self._current is job)
            if job.is_over or self._is_closed:
                raise _Abandoned


def _place(job: Job) -> tuple[int, int]:
    if job.is_over:  # it has only to let go of its memory
        return -1, job.turn
    is_slow = job.priority == Priority.SINGLE_PICTURE and job.interruptions >= QUICK_TURNS
    return Priority.STREAM if is_slow else job.priority, job.turn
