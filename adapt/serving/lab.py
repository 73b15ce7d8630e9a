"""What one server holds: the packs that its operator named, its rooms, and its visitors' work."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from adapt import backend, flags
from adapt.backend.choice import is_zero_gpu
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.models.pack import Pack, bundled_packs, open_pack
from adapt.serving import memory, zero_gpu
from adapt.serving.replays import Replays
from adapt.serving.rooms import Rooms
from adapt.serving.runs import Runs
from adapt.serving.scheduler import Priority
from adapt.serving.streams import Stream
from adapt.serving.visitor import Visitor
from adapt.settings import Settings, parse
from adapt.single import SingleRun

KEEP_SECONDS = 3600  # uploads, and the work of a visitor who has gone quiet
_SMALL_UPLOAD = 20e6  # bytes; there is always room for one of these


class Lab:
    def __init__(
        self,
        extra_packs: Sequence[str] = (),
        machine: Settings | None = None,
        cache: Path | None = None,
    ) -> None:
        self.machine = machine or Settings()
        self.packs: dict[str, Pack] = {}
        self._aliases: dict[str, str] = {}
        for given in [*extra_packs, *bundled_packs()]:
            pack = open_pack(given)
            if pack not in self.packs.values():
                # A copy of a bundled pack must not take the bundled one's name.
                taken = pack.name in self.packs or (
                    pack.name != given and pack.name in bundled_packs()
                )
                name = f"{pack.name} ({len(self.packs) + 1})" if taken else pack.name
                self.packs[name], self._aliases[given] = pack, name
        lend = None
        if is_zero_gpu():
            lend = zero_gpu.connect(self.packs[self.default_pack])
            self.machine = replace(self.machine, device="cpu", cuda_graphs=False)
        backend.choose(self.machine.device, self.machine.precision, self.machine.cuda_graphs)
        self.runs, self.rooms = Runs(Replays(cache), lend), Rooms()
        self.host = "127.0.0.1"  # where the page listens
        self._visitors: dict[str | None, Visitor] = {}

    @property
    def default_pack(self) -> str:
        return next(iter(self.packs))

    def pack(self, name: str) -> Pack:
        """Only ever one that the operator named."""
        if name not in self.packs:
            raise Refusal(f"This server offers only the packs {', '.join(self.packs)}.")
        return self.packs[name]

    def settings(self, values: Mapping[str, Any]) -> Settings:
        """A visitor's settings. How the machine computes is for its operator alone to say."""
        machine = {name: getattr(self.machine, name) for name in flags.MACHINE}
        settings = parse({"pack": self.default_pack, **values})
        name = self._aliases.get(settings.pack, settings.pack)
        self.pack(name)
        return replace(settings, pack=name, **machine)

    def visitor(self, session: str | None) -> Visitor:
        now = time.monotonic()
        for key, other in list(self._visitors.items()):
            is_waiting = any(stream.is_busy for stream in other.every_stream())
            if now - other.last_seen > KEEP_SECONDS and key != session and not is_waiting:
                self.leave(key)
        visitor = self._visitors.setdefault(session, Visitor(last_seen=now))
        visitor.last_seen = now
        return visitor

    def priority(self, visitor: Visitor) -> Priority:
        return Priority.LECTURER if self.rooms.is_lecturer(visitor.room_secret) else Priority.STREAM

    def begin(self, visitor: Visitor, tab: str, streams: list[Stream]) -> list[Stream]:
        self.runs.stop(visitor.streams.get(tab, []))
        visitor.streams[tab] = streams
        return streams

    def clear(self, visitor: Visitor, tab: str) -> None:
        self.runs.stop(visitor.streams.pop(tab, []))
        for by_tab in (visitor.watcher, visitor.results, visitor.finished):
            by_tab.pop(tab, None)

    def leave(self, session: str | None) -> None:
        self.runs.stop(self._visitors.pop(session, Visitor()).every_stream())

    def keep_single(self, visitor: Visitor, single: SingleRun) -> None:
        """The quietest visitors' runs make room, and are rebuilt on demand."""
        visitor.single = single
        others = [v for v in list(self._visitors.values()) if v.single and v is not visitor]
        others.sort(key=lambda other: -other.last_seen)
        for other in others[int(memory.held_budget() / memory.SINGLE_RUN) :]:
            other.single = None

    def refuse_if_full(self, visitor: Visitor, upload: TargetSet) -> None:
        targets = [other.target for other in list(self._visitors.values()) if other is not visitor]
        own, *theirs = (
            sum(len(picture.data) for picture in target.pictures)
            for target in [upload, *(t for t in targets if t and not t.name)]
        )
        large = sum(size for size in theirs if size > _SMALL_UPLOAD)
        if own > _SMALL_UPLOAD and large and own + large > memory.held_budget():
            raise Refusal(
                "The server is holding other large uploads: try fewer pictures, or try again later."
            )
