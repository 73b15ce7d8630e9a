"""What one server holds: the packs that its operator named, and its visitors' work."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from adapt import flags
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.models.pack import Pack, bundled_packs, open_pack
from adapt.result import Result
from adapt.run import Run
from adapt.settings import Settings, parse
from adapt.single import SingleRun
from adapt.ui.scheduler import Job, Priority, Scheduler

KEEP_SECONDS = 3600  # uploads, and the work of a visitor who has gone quiet


class Stream(Job):
    """A run that is set up on its first turn, so that loading models waits in line too."""

    def __init__(
        self,
        target: TargetSet,
        settings: Settings,
        pack: Pack,
        priority: Priority = Priority.STREAM,
    ) -> None:
        self.target, self.settings = target, settings
        self._started: list[Run] = []
        super().__init__(_steps(self._started, target, settings, pack), priority)

    @property
    def run(self) -> Run | None:
        """None until the first step is done."""
        return self._started[0] if self._started and self._started[0].steps else None

    @property
    def has_ended(self) -> bool:
        return not self.is_working and (self.is_over or bool(self.run and self.run.is_complete))


def _steps(
    started: list[Run], target: TargetSet, settings: Settings, pack: Pack
) -> Iterator[object]:
    # No reference back to the job: a cycle would keep a closed tab's pictures in memory.
    started.append(Run(target, settings, pack))
    yield from started[0]


@dataclass
class Visitor:
    last_seen: float = 0.0

    # By tab:
    streams: dict[str, Stream] = field(default_factory=dict)
    watcher: dict[str, object] = field(default_factory=dict)  # which click is drawing the stream
    results: dict[str, Result] = field(default_factory=dict)  # of the last run that ended well
    finished: dict[str, str] = field(default_factory=dict)  # and its view

    # A folder:
    data: str | None = None
    upload: str | None = None
    target: TargetSet | None = None
    labels: dict[str, str] = field(default_factory=dict)
    kind: str = "sources"

    # One image:
    picture: TargetSet | None = None
    picture_name: str | None = None  # among the samples
    single: SingleRun | None = None
    single_settings: Settings | None = None
    permutation: int | None = None

    def show(self, picture: TargetSet | None, name: str | None) -> None:
        self.picture, self.picture_name = picture, name
        self.single = self.single_settings = self.permutation = None


class Lab:
    def __init__(self, extra_packs: Sequence[str] = (), machine: Settings | None = None) -> None:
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
        self.scheduler = Scheduler()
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
        """A visitor's settings, over the operator's choices."""
        machine = {name: getattr(self.machine, name) for name in flags.MACHINE}
        settings = parse({"pack": self.default_pack, **machine, **values})
        name = self._aliases.get(settings.pack, settings.pack)
        self.pack(name)
        return replace(settings, pack=name, cuda_graphs=self.machine.cuda_graphs)

    def visitor(self, session: str | None) -> Visitor:
        now = time.monotonic()
        for key, other in list(self._visitors.items()):
            is_waiting = any(stream.is_busy for stream in list(other.streams.values()))
            if now - other.last_seen > KEEP_SECONDS and key != session and not is_waiting:
                self.leave(key)
        visitor = self._visitors.setdefault(session, Visitor(last_seen=now))
        visitor.last_seen = now
        return visitor

    def begin(self, visitor: Visitor, tab: str, stream: Stream) -> Stream:
        if tab in visitor.streams:
            self.scheduler.stop(visitor.streams[tab])
        visitor.streams[tab] = stream
        return stream

    def clear(self, visitor: Visitor, tab: str) -> None:
        if tab in visitor.streams:
            self.scheduler.stop(visitor.streams.pop(tab))
        for by_tab in (visitor.watcher, visitor.results, visitor.finished):
            by_tab.pop(tab, None)

    def leave(self, session: str | None) -> None:
        for stream in self._visitors.pop(session, Visitor()).streams.values():
            self.scheduler.stop(stream)
