"""Follows streams as they run, and draws them now and then."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import gradio as gr

from adapt import hub
from adapt.serving.lab import Lab
from adapt.serving.streams import Seen, Stream
from adapt.serving.visitor import Visitor
from adapt.ui import markup, stream_view

Draw = Callable[[list[Seen], bool], str]  # the last argument: whether the runs have ended

_LOOK_EVERY = 0.1  # seconds
_LEAST_GAP = 0.4
_GAP_FOR_EACH_WATCHER = 0.2  # sending to a whole class takes the cores that its run needs
_DRAWING_SHARE = 0.08  # of the time, for the same reason
_KEPT_DRAWINGS = 64

_watchers: set[object] = set()
_drawing = threading.Lock()
_drawings: OrderedDict[Hashable, str] = OrderedDict()


def watch(
    lab: Lab, visitor: Visitor, tab: str, draw: Draw, shared_as: Hashable = None
) -> Iterator[tuple[str, Any]]:
    """Yields the status line and the view, until the streams rest or a newer click takes over.

    Visitors who give the same `shared_as` for the same runs on bundled pictures share drawings.
    """
    visitor.watcher[tab] = token = object()
    _watchers.add(token)
    try:
        for shown in _frames(lab, visitor, tab, draw, shared_as):
            if visitor.watcher.get(tab) is not token:
                return
            if shown:
                yield shown
    finally:
        _watchers.discard(token)


def _frames(
    lab: Lab, visitor: Visitor, tab: str, draw: Draw, shared_as: Hashable
) -> Iterator[tuple[str, Any] | None]:
    streams, token = visitor.streams[tab], visitor.watcher[tab]
    drawn, draw_at, told, told_at = [0], 0.0, "", 0.0
    while True:
        is_resting = lab.runs.wait(streams, _LOOK_EVERY)
        yield None
        visitor.last_seen = now = time.monotonic()
        gap, view = max(_LEAST_GAP, _GAP_FOR_EACH_WATCHER * len(_watchers)), gr.skip()
        if refusal := next((stream.refusal for stream in streams if stream.refusal), None):
            lab.runs.stop(streams)
            # Answers from before a failure may be part of it, so the last good result returns.
            yield markup.refusal(refusal), visitor.finished.get(tab, "") if all(drawn) else view
            return
        status, counts = _status(lab, streams), [stream.shown for stream in streams]
        if all(counts) and (is_resting or (counts != drawn and now >= draw_at)):
            has_ended = is_resting and all(stream.has_ended for stream in streams)
            drawn, view = counts, _view(streams, counts, has_ended, draw, shared_as)
            draw_at = now + max(gap, (time.monotonic() - now) / _DRAWING_SHARE)
            draw_at += -draw_at % gap if gap > _LEAST_GAP else 0  # so that a class looks together
            if has_ended and visitor.watcher.get(tab) is token:
                visitor.finished[tab], visitor.results[tab] = view, streams[0].seen().result
        if is_resting or isinstance(view, str) or (status != told and now > told_at + gap):
            told, told_at = status, now
            yield status, view
        if is_resting:
            return


def _view(
    streams: Sequence[Stream], counts: list[int], has_ended: bool, draw: Draw, shared_as: Hashable
) -> str:
    def drawn() -> str:
        return draw([s.seen(count) for s, count in zip(streams, counts, strict=True)], has_ended)

    runs = [stream.work.run for stream in streams]
    if (
        shared_as is None
        or not all(s.work.key for s in streams)
        or any(r and r.notes for r in runs)
    ):
        return drawn()
    key = (shared_as, *((s.work.key, s.settings) for s in streams), *counts, has_ended)
    with _drawing:
        if key not in _drawings:
            _drawings[key] = drawn()
            if len(_drawings) > _KEPT_DRAWINGS:
                _drawings.popitem(last=False)
        return _drawings[key]


def _queue(lab: Lab, streams: Sequence[Stream]) -> str:
    scheduler, works = lab.runs.scheduler, [s.work for s in streams if s.is_busy]
    if any(
        not work.taken and not work.is_over and not scheduler.has_room_for(work) for work in works
    ):
        return f" The server is full: you are number {scheduler.ahead_of(*works) + 1} in line."
    ahead = scheduler.ahead_of(*works)
    return f" Waiting for {markup.counted(ahead, 'other run')} to take a step." if ahead else ""


def _status(lab: Lab, streams: Sequence[Stream]) -> str:
    is_busy, queue = any(stream.is_busy for stream in streams), _queue(lab, streams)
    has_ended = all(stream.has_ended for stream in streams)
    runs = [run for stream in streams if (run := stream.work.run) and stream.shown]
    if len(runs) < len(streams):
        if not is_busy:
            return markup.note(f"{'Stopped' if has_ended else 'Paused'} before the first batch.")
        return downloading() or stream_view.progress(f"Starting on the first batch…{queue}")
    done = total = 0
    seconds = left = 0.0
    for stream, run in zip(streams, runs, strict=True):
        steps = run.steps[: stream.shown]
        seen, spent = sum(len(step.pictures) for step in steps), sum(s.seconds for s in steps)
        done, total, seconds = done + seen, total + len(run.pictures), seconds + spent
        left += spent / seen * (len(run.pictures) - seen) * (not stream.work.is_replay)
    unit = "picture" if len(streams) == 1 else "answer"
    replays = sum(stream.work.is_replay for stream in streams)
    if done == total:
        text = f"Finished {markup.counted(total, unit)}"
        text += "." if replays == len(streams) else f" in {_duration(seconds)}."
    elif not is_busy:
        text = f"{'Stopped' if has_ended else 'Paused'} after {done:,} of {total:,} {unit}s."
    else:
        text = f"{done:,} of {total:,} {unit}s" + (
            f"; about {_duration(left)} left." if left else "."
        )
    if replays:
        subject = "This is" if replays == len(streams) else "Part of this is"
        text += f" {subject} a replay: this server has computed the very same run before."
    elif is_busy and (others := max(len(stream.work.followers) for stream in streams) - 1) > 0:
        text += f" Computed once, for you and {markup.counted(others, 'other')}."
    return stream_view.progress(text + queue, done, total)


def downloading() -> str | None:
    if not (download := next(iter(hub.under_way), None)):
        return None
    if download.bar is None or not download.bar.total:
        return stream_view.progress("Contacting the Hugging Face Hub…")
    done, total = download.bar.n, download.bar.total
    text = f"Downloading from the Hub, only this once: {done / 1e6:.0f} of {total / 1e6:.0f} MB."
    return stream_view.progress(text, done, total)


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
