"""One thread does all the computing, and visitors' work takes turns on it, a step at a time.

Two runs at once would fight over the same cores and double the peak memory. Drawing happens on
other threads, so a slow browser never holds up a run.
"""

import atexit
import itertools
import logging
import math
import threading
from collections.abc import Callable, Iterator
from enum import IntEnum

from adapt.errors import Refusal


class Priority(IntEnum):
    SINGLE_PICTURE = 0
    LECTURER = 1
    STREAM = 2
    WARM_UP = 3


class Job:
    """An iterator, of which the scheduler takes as many steps as it is allowed."""

    def __init__(self, steps: Iterator[object], priority: Priority, memory: float = 0) -> None:
        self.steps, self.priority = steps, priority
        self.memory = memory  # the bytes that it holds from its first step until it is over
        self.allowed: float = 0
        self.taken = 0
        self.turn = 0
        self.is_working = False
        self.is_over = False
        self.refusal: Refusal | None = None

    def step(self) -> None:
        next(self.steps)

    @property
    def is_busy(self) -> bool:
        return self.is_working or (self.allowed > 0 and not self.is_over)


class Scheduler:
    def __init__(self, memory: float = math.inf) -> None:
        self._memory, self._is_closed = memory, False
        self._holding: set[Job] = set()
        self._changed = threading.Condition()
        self._waiting: set[Job] = set()
        self._turns = itertools.count()
        self._current: Job | None = None
        threading.Thread(target=self._work, name="compute", daemon=True).start()
        atexit.register(self._finish_step)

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

    def wait(self, job: Job, seconds: float | None = None) -> None:
        """Until the job is no longer busy."""
        self.wait_for(lambda: not job.is_busy, seconds)

    def wait_for(self, condition: Callable[[], bool], seconds: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, seconds)

    def has_room_for(self, job: Job) -> bool:
        with self._changed:
            held = sum(other.memory for other in self._holding)
            return (
                job in self._holding
                or not (job.memory and held)
                or held + job.memory <= self._memory
            )

    def ahead_of(self, *jobs: Job) -> int:
        """How many steps of other jobs come before the next one of any of these."""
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

        def once() -> Iterator[None]:
            results.append(work())
            yield

        job = Job(once(), Priority.SINGLE_PICTURE)
        self.allow(job, 1)
        self.wait(job)
        self.stop(job)
        if job.refusal:
            raise job.refusal
        return results[0]

    def _finish_step(self) -> None:
        """PyTorch aborts the process if Python ends while it is computing."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: self._current is None)

    def _ready(self) -> list[Job]:
        """The lecturer does not wait for memory."""
        if self._is_closed:
            return []
        return [j for j in self._waiting if j.priority <= Priority.LECTURER or self.has_room_for(j)]

    def _enqueue(self, job: Job) -> None:
        if job.is_over:
            self._holding.discard(job)
        if job.is_over or job.allowed <= 0:
            self._waiting.discard(job)
        elif not job.is_working and job not in self._waiting:
            job.turn = next(self._turns)
            self._waiting.add(job)
        self._changed.notify_all()

    def _work(self) -> None:
        while True:
            self._take_a_step()  # in a call of its own, so that no finished job stays referenced

    def _take_a_step(self) -> None:
        with self._changed:
            self._current = job = min(self._changed.wait_for(self._ready), key=_place)
            self._waiting.remove(job)
            self._holding.add(job)
            job.allowed, job.taken, job.is_working = job.allowed - 1, job.taken + 1, True
        try:
            job.step()
        except StopIteration:
            job.is_over = True
        except Refusal as refusal:
            job.refusal, job.is_over = Refusal(str(refusal)), True  # without its frames' tensors
        except Exception:
            logging.exception("A step failed.")
            failure = Refusal("The run failed on the server; its log has the details.")
            job.refusal, job.is_over = failure, True
        with self._changed:
            self._current, job.is_working = None, False
            self._enqueue(job)


def _place(job: Job) -> tuple[int, int]:
    return job.priority, job.turn
