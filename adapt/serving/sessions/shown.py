"""The runs that a tab shows, with the inputs that made them."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from adapt.errors import Refusal
from adapt.evaluation.result import Result
from adapt.report import race, run_files
from adapt.serving.links import Link
from adapt.serving.sessions.session import File, Form, Session
from adapt.serving.streams import Seen, Stream

STATE = "state.safetensors"

_numbers = itertools.count()


@dataclass(eq=False)
class Shown:
    inputs: Hashable
    link: Link
    streams: list[Stream] = field(default_factory=list)  # several are a race, or a lesson
    saved: Result | None = None  # from a file, in place of streams
    kept: Result | None = None  # an earlier run, raced against these
    number: int = field(default_factory=lambda: next(_numbers))

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(stream.shown for stream in self.streams)

    @property
    def is_busy(self) -> bool:
        return any(stream.is_busy for stream in self.streams)

    @property
    def has_ended(self) -> bool:
        return all(stream.has_ended for stream in self.streams)

    def seen(self, counts: tuple[int, ...] | None = None) -> list[Seen]:
        """Every stream must have a step to see."""
        if self.saved:
            return [Seen(result, []) for result in self.saved.runs()]
        pairs = zip(self.streams, counts or self.counts, strict=True)
        return [stream.seen(count) for stream, count in pairs]

    def whole(self) -> Result:
        first, *rivals = (seen.result for seen in self.seen())
        if self.kept and race.share_a_stream(first, self.kept):
            rivals.append(self.kept)
        return first.model_copy(update={"rivals": rivals})


class StreamSession[F: Form](Session[F]):
    ACTIONS = (*Session.ACTIONS, "download")

    shown: Shown | None = None
    _earlier: Shown | None = None  # which returns if its successor fails
    _held: list[tuple[Stream, float]] | None = None

    def inputs(self) -> Hashable:
        """All that a run would now depend on."""
        raise NotImplementedError

    def _link_to_form(self) -> Link:
        raise NotImplementedError

    @property
    def is_stale(self) -> bool:
        try:
            return self.shown is not None and self.shown.inputs != self.inputs()
        except Refusal:
            return True

    @property
    def is_busy(self) -> bool:
        return self.shown is not None and self.shown.is_busy

    def result(self) -> Result:
        if self.shown is None or not all(self.shown.counts):
            raise Refusal("There is no run to save yet: run something first.")
        if self.shown.is_busy:
            raise Refusal("This run is still going: let it finish, or stop it, and then save it.")
        return self.shown.whole()

    def download(self, name: str) -> File:
        result = self.result()
        if name != STATE:
            return File(name, run_files.download(result, name))
        if not (self.shown and self.shown.streams):
            raise Refusal("A saved run holds answers and no state: run it again for that.")
        return File(name, self.service.runs.state_of(self.shown.streams[0]))

    def hold(self, is_held: bool) -> None:
        if is_held and self._held is None and self.shown:
            self._held = [(stream, stream.wanted) for stream in self.shown.streams]
            self.service.runs.advance(self.shown.streams, 0)
        elif not is_held and self._held is not None:
            for stream, wanted in self._held:
                self.service.runs.advance([stream], wanted - stream.shown)
            self._held = None

    def close(self) -> None:
        self._show(None)

    def _play(self, open_streams: Callable[[], list[Stream]], steps: float, **more: Any) -> Shown:
        """Goes on with a paused run, unless its inputs have changed."""
        shown = self.shown
        if shown is None or shown.has_ended or self.is_stale:
            shown = Shown(self.inputs(), self._link_to_form(), open_streams(), **more)
            self._show(shown)
        self.service.runs.advance(shown.streams, steps)
        return shown

    def _show(self, shown: Shown | None) -> None:
        if self.shown:
            self.service.runs.stop(self.shown.streams)
            if all(self.shown.counts):
                self._earlier = self.shown
        self.shown = shown
        if shown is None:
            self._earlier = None

    def _link(self) -> Link:
        return self.shown.link if self.shown else self._link_to_form()

    def _refresh(self) -> None:
        streams = self.shown.streams if self.shown else []
        if refusal := next((stream.refusal for stream in streams if stream.refusal), None):
            # Answers from before a failure may be part of it, so the last good result returns.
            self.service.runs.stop(streams)
            self.shown, self._earlier = self._earlier, None
            raise Refusal(str(refusal))
