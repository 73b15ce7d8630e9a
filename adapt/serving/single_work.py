"""One picture's run as a job. It can be dropped for room at any time, and is then made again."""

from collections.abc import Callable

from adapt.engine.single import SingleRun, Snapshot
from adapt.serving import memory
from adapt.serving.scheduler import Job, Priority


class SingleWork(Job):
    def __init__(self, start: Callable[[], SingleRun], peak: float) -> None:
        super().__init__(iter(()), Priority.SINGLE_PICTURE, memory.SINGLE_RUN, peak)
        self.iterations: int | None = None  # wanted; None is before any adapting
        self.puzzle: int | None = None  # whose guess is wanted
        self.snapshot: Snapshot | None = None
        self._start = start
        self._run: SingleRun | None = None

    @property
    def done(self) -> int:
        return run.iterations if (run := self._run) else 0

    def step(self) -> None:
        iterations, puzzle, self.interruptions = self.iterations, self.puzzle, 0
        if self._run is None or self._run.iterations > (iterations or 0):
            self._run = None
            self._run = self._start()
        run = self._run
        if iterations is not None and (run.iterations < iterations or not run.has_advanced):
            run.advance(iterations - run.iterations)
        self.snapshot = run.snapshot(puzzle)

    def set_aside(self) -> None:
        self._run = None
