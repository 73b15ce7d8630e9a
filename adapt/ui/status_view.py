"""How far a session's work has got, and its runs, drawn no more often than they are worth."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from adapt.data import hub
from adapt.serving.scheduler import Job
from adapt.serving.service import Service
from adapt.serving.sessions.shown import Shown, StreamSession
from adapt.serving.streams import Seen, Stream
from adapt.ui.markup import counted, note, progress
from adapt.ui.wire import Screen

type Draw = Callable[[list[Seen], bool], str]  # the last argument: whether the runs have ended

_DRAWING_SHARE = 0.08  # of the time, since drawing takes the cores that the run needs
_KEPT_DRAWINGS = 64

_drawing = threading.Lock()
_drawings: OrderedDict[Hashable, str] = OrderedDict()


def runs(
    shown: Shown | None, screen: Screen, tab: str, draw: Draw, shared_as: Hashable = None
) -> str:
    """The same runs on bundled pictures, with the same `shared_as`, are drawn once for all."""
    is_busy = shown is not None and shown.is_busy
    if shown is None or not all(counts := shown.counts):
        return screen.cached(tab, None, str)
    has_ended, last, started = shown.has_ended, screen.key_of(tab), time.monotonic()
    if is_busy and last and last[0] == shown.number and started < screen.redraw_at:
        return screen.cached(tab, last, str)

    def drawn() -> str:
        view = draw(shown.seen(counts), has_ended)
        screen.redraw_at = started + (time.monotonic() - started) / _DRAWING_SHARE
        return view

    def shared() -> str:
        key = (shared_as, *((s.work.key, s.settings) for s in shown.streams), counts, has_ended)
        with _drawing:
            if key not in _drawings:
                _drawings[key] = drawn()
                if len(_drawings) > _KEPT_DRAWINGS:
                    _drawings.popitem(last=False)
            return _drawings[key]

    is_public = all(s.work.key and not (s.work.run and s.work.run.notes) for s in shown.streams)
    is_shared = shared_as and shown.streams and is_public and not shown.kept
    return screen.cached(tab, (shown.number, counts, has_ended), shared if is_shared else drawn)


def staleness(session: StreamSession[Any], button: str) -> str:
    if session.shown is None or session.shown.saved or not session.is_stale:
        return ""
    text = f"This is the earlier run: the pictures or settings have changed since. Press {button}."
    return note(text, "warning stale")


def status(service: Service, shown: Shown | None) -> str:
    if shown is None:
        return ""
    if saved := shown.saved:
        text = (
            f"A saved run{f' by {saved.name}' if saved.name else ''}, not made with the controls "
            f"here: {saved.method} with {saved.pack} on {counted(saved.images, 'picture')}."
        )
        return note(" ".join([text, saved.partial_note, saved.answer]), "saved")
    waiting = queue(service, [stream.work for stream in shown.streams if stream.is_busy])
    if not all(shown.counts):
        if shown.is_busy:
            return downloading() or progress(f"Starting on the first batch…{waiting}")
        return note(f"{'Stopped' if shown.has_ended else 'Paused'} before the first batch.")
    return _progress(shown.streams, shown.is_busy, shown.has_ended, waiting)


def queue(service: Service, jobs: Sequence[Job]) -> str:
    scheduler = service.runs.scheduler
    if any(not job.taken and not job.is_over and not scheduler.has_room_for(job) for job in jobs):
        return f" The server is full: you are number {scheduler.ahead_of(*jobs) + 1} in line."
    ahead = scheduler.ahead_of(*jobs)
    return f" Taking turns with {counted(ahead, 'other run')}." if ahead else ""


def downloading() -> str | None:
    if not (download := next(iter(hub.under_way), None)):
        return None
    if download.bar is None or not download.bar.total:
        return progress("Contacting the Hugging Face Hub…")
    done, total = download.bar.n, download.bar.total
    text = f"Downloading from the Hub, only this once: {done / 1e6:.0f} of {total / 1e6:.0f} MB."
    return progress(text, done, total)


def _progress(streams: Sequence[Stream], is_busy: bool, has_ended: bool, waiting: str) -> str:
    done = total = 0
    seconds = left = 0.0
    for stream in streams:
        run = stream.work.run
        assert run is not None
        steps = run.steps[: stream.shown]
        seen, spent = sum(len(step.pictures) for step in steps), sum(s.seconds for s in steps)
        done, total, seconds = done + seen, total + len(run.pictures), seconds + spent
        left += spent / seen * (len(run.pictures) - seen) * (not stream.work.is_replay)
    unit = "picture" if len(streams) == 1 else "answer"
    replays = sum(stream.work.is_replay for stream in streams)
    if done == total:
        text = f"Finished {counted(total, unit)}"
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
        text += f" Computed once, for you and {counted(others, 'other')}."
    return progress(text + waiting, done, total)


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
