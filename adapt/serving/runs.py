"""Starts, shares, replays and stops the runs of a server's visitors."""

import contextlib
import contextvars
import math
import threading
from collections.abc import Callable, Sequence
from functools import partial

from adapt import backend
from adapt.data.target import TargetSet
from adapt.engine.plan import make_plan
from adapt.engine.run import Run
from adapt.errors import Refusal
from adapt.models.model_set import ModelSet
from adapt.serving import memory, zero_gpu
from adapt.serving.replays import Replays
from adapt.serving.scheduler import Priority, Scheduler
from adapt.serving.streams import Stream, Work
from adapt.settings import Settings


class Runs:
    def __init__(self, replays: Replays, lend: zero_gpu.Lend | None = None) -> None:
        self.scheduler = Scheduler(memory.held_budget(), memory.step_budget())
        self.replays, self._lend = replays, lend
        self._lock = threading.RLock()
        self._live: dict[tuple[str, str], Work] = {}  # on bundled pictures, by pack and key

    def open(
        self,
        target: TargetSet,
        settings: Settings,
        pack: ModelSet,
        priority: Priority = Priority.STREAM,
    ) -> Stream:
        """A stream that wants no step yet. Nothing made from a user's own pictures is shared."""
        plan = make_plan(pack, target.relabelled(dict(settings.labels), pack.classes), settings)
        chosen = backend.choose(settings.device, settings.precision, settings.cuda_graphs)
        # A GPU's own refusal is caught when it comes.
        peak = memory.peak_of(plan, len(target.pictures)) if chosen.device == "cpu" else 0
        is_shared = target.name and priority != Priority.WARM_UP
        key = self.replays.key(plan, target, chosen) if is_shared else None
        start: Callable[[], Run] = partial(Run, target, settings, pack)
        if self._lend and priority in (Priority.LECTURER, Priority.STREAM):
            start = partial(zero_gpu.BorrowingRun, target, settings, pack, self._lend)
        work = Work(start, memory.held_by(plan), peak, key, partial(self._keep, key))
        if key and (records := self.replays.read(key)):
            # Loading uses the device, which a request's thread must not.
            work.run = self.scheduler.call(partial(Run, target, settings, pack))
            work.is_replay = work.is_over = True
            for record in records:
                work.run.add(record)
            work.run.release()
        with self._lock:
            if key and not work.is_replay:
                self._live = {name: live for name, live in self._live.items() if not live.is_over}
                work = self._live.setdefault((settings.pack, key), work)
            stream = Stream(work, target, settings, priority)
            work.followers.add(stream)
        return stream

    def open_all(
        self, runs: Sequence[tuple[TargetSet, Settings, ModelSet]], priority: Priority
    ) -> list[Stream]:
        """All or, after a refusal, none."""
        streams: list[Stream] = []
        try:
            for run in runs:
                streams.append(self.open(*run, priority))
        except Refusal:
            self.stop(streams)
            raise
        return streams

    def settle(self, stream: Stream) -> int:
        """Pauses it after the step that is being computed for it, and says where that will be."""
        self.advance([stream], 0)
        if not stream.work.is_replay and stream.work.taken == stream.shown + 1:
            self.advance([stream], 1)
        return int(stream.wanted)

    def branch(self, old: Stream, settings: Settings, pack: ModelSet) -> Stream:
        """Goes on from where `old` is paused, under settings that differ only from there on."""
        stream, shown = self.open(old.target, settings, pack, old.priority), old.shown
        work, source = stream.work, old.work.run
        if source and work.run is None:
            self.scheduler.call(lambda: work.take_over(source, shown))
        stream.start_at(shown)
        return stream

    def advance(self, streams: Sequence[Stream], steps: float = math.inf) -> None:
        """So many steps beyond those shown; 0 pauses."""
        with self._lock:
            for stream in streams:
                if not stream.has_ended:
                    stream.want(steps)
                    if steps:
                        stream.work.context = contextvars.copy_context()
                    self._schedule(stream.work)

    def stop(self, streams: Sequence[Stream]) -> None:
        with self._lock:
            for stream in streams:
                if not stream.has_ended:
                    stream.want(0)
                stream.is_stopped = True
                stream.work.followers.discard(stream)
                self._schedule(stream.work)

    def wait(self, streams: Sequence[Stream], seconds: float | None = None) -> bool:
        """Until none is busy, which is then true."""

        def are_resting() -> bool:
            return not any(stream.is_busy for stream in streams)

        while not self.scheduler.wait_for(are_resting, seconds or 0.1):  # replays go by the clock
            if seconds:
                return False
        return True

    def state_of(self, stream: Stream) -> bytes:
        """What a complete run has learned, as a file that --resume reads."""
        work, run = stream.work, stream.work.run
        if run is None or not stream.is_complete:
            raise Refusal("Only a run that has reached its last picture has a state to download.")
        run.check_can_be_saved()
        if not work.key:
            return self.scheduler.call(lambda: run.state().encoded())
        if (state := self.replays.read_state(work.key)) is None:
            raise Refusal("The server has not kept this run's state: run it with another seed.")
        return state

    def _schedule(self, work: Work) -> None:
        if not work.followers:
            self.scheduler.stop(work)
            self._live = {name: live for name, live in self._live.items() if live is not work}
            return
        work.priority = min(stream.priority for stream in work.followers)
        self.scheduler.allow_up_to(work, max(stream.wanted for stream in work.followers))

    def _keep(self, key: str | None, run: Run) -> None:
        if not key:
            with contextlib.suppress(OSError):  # then it stays in memory
                run.set_aside()
            return
        with contextlib.suppress(Refusal):  # not every method has one
            self.replays.write_state(key, run.state().encoded())
        run.release()
        if len(records := [step.record for step in run.steps if step.record]) == len(run.steps):
            self.replays.write(key, records)
