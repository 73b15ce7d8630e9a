"""One thread does all the computing, and visitors' work takes turns on it, a step at a time.

Two runs at once would fight over the same cores and double the peak memory. Drawing happens on
other threads, so a slow browser never holds up a run.
"""

import itertools
import logging
import math
import threading
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import TypeVar

from adapt.errors import Refusal

T = TypeVar("T")


class Priority(IntEnum):
    SINGLE_PICTURE = 0
    STREAM = 1
    WARM_UP = 2


class Job:
    """An iterator, of which the scheduler takes as many steps as it is allowed."""

    def __init__(self, steps: Iterator[object], priority: Priority) -> None:
        self.steps, self.priority = steps, priority
        self.allowed: float = 0
        self.turn = 0
        self.is_working = False
        self.is_over = False
        self.refusal: Refusal | None = None

    @property
    def is_busy(self) -> bool:
        return self.is_working or (self.allowed > 0 and not self.is_over)


class Scheduler:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: set[Job] = set()
        self._turns = itertools.count()
        self._current: Job | None = None
        threading.Thread(target=self._work, name="compute", daemon=True).start()

    def allow(self, job: Job, steps: float = math.inf) -> None:
        """0 pauses the job after the step that it is in."""
        with self._changed:
            job.allowed = steps
            self._enqueue(job)

    def stop(self, job: Job) -> None:
        with self._changed:
            job.is_over = True
            self._enqueue(job)

    def wait(self, job: Job, seconds: float | None = None) -> None:
        """Until the job is no longer busy."""
        with self._changed:
            self._changed.wait_for(lambda: not job.is_busy, seconds)

    def ahead_of(self, job: Job) -> int:
        """How many other visitors' steps come before this job's next one."""
        with self._changed:
            others = [other for other in self._waiting if _place(other) < _place(job)]
            if self._current and self._current.priority != Priority.WARM_UP:
                others.append(self._current)
            return len(others) if job in self._waiting else 0

    def call(self, work: Callable[[], T]) -> T:
        """One short piece of work, ahead of the streams."""
        results: list[T] = []

        def once() -> Iterator[None]:
            results.append(work())
            yield

        job = Job(once(), Priority.SINGLE_PICTURE)
        self.allow(job, 1)
        self.wait(job)
        if job.refusal:
            raise job.refusal
        return results[0]

    def _enqueue(self, job: Job) -> None:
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
            self._changed.wait_for(lambda: self._waiting)
            self._current = job = min(self._waiting, key=_place)
            self._waiting.remove(job)
            job.allowed, job.is_working = job.allowed - 1, True
        try:
            next(job.steps)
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
