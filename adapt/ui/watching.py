"""Follows a stream as it runs, and draws it now and then."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import gradio as gr

from adapt import hub
from adapt.result import Result
from adapt.run import Run
from adapt.ui import markup, stream_view
from adapt.ui.lab import Lab, Stream, Visitor

Draw = Callable[[Result, Run, bool], str]  # the last argument: whether the run has ended

_LOOK_EVERY = 0.1  # seconds
_LEAST_GAP = 0.4
_DRAWING_SHARE = 0.08  # of the time, since drawing takes cores from the run


def watch(lab: Lab, visitor: Visitor, tab: str, draw: Draw) -> Iterator[tuple[str, Any]]:
    """Yields the status line and the view, until the stream rests or a newer click takes over."""
    stream = visitor.streams[tab]
    visitor.watcher[tab] = token = object()
    drawn, draw_at, shown, shown_at = 0, 0.0, "", 0.0
    while True:
        lab.scheduler.wait(stream, _LOOK_EVERY)
        if visitor.watcher.get(tab) is not token:
            return
        visitor.last_seen = now = time.monotonic()
        is_resting, run, view = not stream.is_busy, stream.run, gr.skip()
        if stream.refusal:
            # Answers from before a failure may be part of it, so the last good result returns.
            yield markup.refusal(stream.refusal), visitor.finished.get(tab, "") if drawn else view
            return
        status = _status(lab, stream)
        if run and (is_resting or (len(run.steps) > drawn and now >= draw_at)):
            result, has_ended = run.result(), is_resting and stream.has_ended
            drawn, view = len(result.steps), draw(result, run, has_ended)
            draw_at = now + max(_LEAST_GAP, (time.monotonic() - now) / _DRAWING_SHARE)
            if has_ended:
                visitor.finished[tab], visitor.results[tab] = view, result
        if visitor.watcher.get(tab) is not token:
            return
        if is_resting or isinstance(view, str) or (status != shown and now > shown_at + _LEAST_GAP):
            shown, shown_at = status, now
            yield status, view
        if is_resting:
            return


def _status(lab: Lab, stream: Stream) -> str:
    run, ahead = stream.run, lab.scheduler.ahead_of(stream)
    queue = f" Waiting for {markup.counted(ahead, 'other run')} to take a step." if ahead else ""
    if run is None:
        if not stream.is_busy:
            return markup.note("Stopped before the first batch.")
        return downloading() or stream_view.progress(f"Starting on the first batch…{queue}")
    steps = list(run.steps)
    done, total = sum(len(step.pictures) for step in steps), len(run.pictures)
    seconds = sum(step.seconds for step in steps)
    if run.is_complete and not stream.is_busy:
        text = f"Finished {markup.counted(total, 'picture')} in {_duration(seconds)}."
    elif stream.has_ended:
        text = f"Stopped after {done:,} of {total:,} pictures."
    elif not stream.is_busy:
        text = f"Paused after {done:,} of {total:,} pictures."
    elif stream.is_over or not stream.allowed:
        text = f"{done:,} of {total:,} pictures; finishing this batch…{queue}"
    else:
        left = _duration(seconds / done * (total - done))
        text = f"{done:,} of {total:,} pictures; about {left} left.{queue}"
    return stream_view.progress(text, done, total)


def downloading() -> str | None:
    if not (under_way := hub.download_under_way()):
        return None
    done, total = under_way
    text = f"Downloading from the Hub, only this once: {done / 1e6:.0f} of {total / 1e6:.0f} MB."
    return stream_view.progress(text, done, total)


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
