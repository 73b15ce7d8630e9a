"""What the server remembers of one open page."""

import math
from dataclasses import dataclass, field

from adapt.data.target import TargetSet
from adapt.result import Result
from adapt.serving.streams import Stream
from adapt.settings import Settings
from adapt.single import SingleRun


@dataclass
class Visitor:
    last_seen: float = 0.0
    room_secret: str | None = None  # of the room that this visitor owns
    asked_to_close: float = -math.inf  # when

    # By tab:
    streams: dict[str, list[Stream]] = field(default_factory=dict)  # several are a race
    watcher: dict[str, object] = field(default_factory=dict)  # which click is drawing them
    results: dict[str, Result] = field(default_factory=dict)  # of the last run that ended well
    finished: dict[str, str] = field(default_factory=dict)  # and its view

    # A folder:
    data: str | None = None
    upload: str | None = None
    target: TargetSet | None = None
    labels: dict[str, str] = field(default_factory=dict)
    kind: str = "sources"
    kept: list[Result] = field(default_factory=list)  # for later runs to race against
    stage: int | None = None  # marked in the method's diagram

    # One image:
    picture: TargetSet | None = None
    picture_name: str | None = None  # among the samples
    single: SingleRun | None = None  # may be dropped for room; the next two then rebuild it
    single_settings: Settings | None = None
    single_steps: int | None = None
    is_stepping: bool = False
    permutation: int | None = None

    def show(self, picture: TargetSet | None, name: str | None) -> None:
        self.picture, self.picture_name = picture, name
        self.single = self.single_settings = self.single_steps = self.permutation = None

    def every_stream(self) -> list[Stream]:
        return [stream for streams in list(self.streams.values()) for stream in streams]
