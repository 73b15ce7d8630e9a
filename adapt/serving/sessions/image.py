"""One image: its puzzles, and a one-picture method on it."""

import functools
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Literal

from adapt import methods
from adapt.data import catalogue
from adapt.data.entries import is_container
from adapt.data.picture import Picture
from adapt.data.target import TargetSet, read_target
from adapt.engine.plan import make_plan
from adapt.engine.single import SingleRun, Snapshot
from adapt.errors import Refusal
from adapt.evaluation.result import Result
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES
from adapt.serving import memory
from adapt.serving.links import Link
from adapt.serving.service import Service
from adapt.serving.sessions.drawings import Drawing, read_drawing
from adapt.serving.sessions.session import Form, Identity, Session, Text
from adapt.serving.single_work import SingleWork
from adapt.settings import UPPER_LIMITS, Settings

ADVANCED = ("iterations", "rate", "momentum", "scrambles", "move_backbone", "seed")


def offered_methods() -> list[str]:
    return [
        name
        for name, method in methods.METHODS.items()
        if not method.is_stream and method.variants in ((), WITH_AUXILIARY_PUZZLES)
    ]


@functools.cache
def samples(service: Service) -> dict[str, Picture]:
    return catalogue.showcase(service.pack(Settings().pack).classes)


class ImageForm(Form):
    pack: Text
    way: Literal["sample", "upload", "draw"] = "sample"  # which of the next three is the picture
    sample: Text
    upload: Text | None = None
    drawing: Drawing = ""
    method: Text = "geos-plus"


class ImageSession(Session[ImageForm]):
    ACTIONS = (*Session.ACTIONS, "upload", "run", "step", "reset", "choose_puzzle")

    def __init__(self, service: Service, identity: Identity) -> None:
        super().__init__(
            service,
            identity,
            ImageForm(pack=service.default_pack, sample=next(iter(samples(service)))),
        )
        self.is_stepping = False
        self._read: dict[str, tuple[str, Picture]] = {}  # by way, with what it was read from
        self._work: SingleWork | None = None
        self._made_by: Hashable = None
        self._good: Snapshot | None = None  # of those inputs

    def picture(self) -> Picture:
        """The one that the chosen way shows, and never another in its place."""
        form = self.form
        if form.way == "sample":
            if form.sample not in samples(self.service):
                raise Refusal(f"There is no sample picture '{form.sample}': choose another.")
            return samples(self.service)[form.sample]
        if form.way == "upload" and form.upload is None:
            raise Refusal("Choose, paste or photograph a picture first.")
        source = form.drawing if form.way == "draw" else str(form.upload)
        if form.way not in self._read or self._read[form.way][0] != source:
            read = read_drawing if form.way == "draw" else self._read_upload
            self._read[form.way] = source, read(source)
        return self._read[form.way][1]

    def chosen_settings(self) -> Settings:
        settings = self.settings(pack=self.form.pack, method=self.form.method)
        return methods.find(self.form.method).applicable(settings)

    def inputs(self) -> Hashable:
        picture = self.picture()
        return picture.file, picture.digest, self.chosen_settings()

    @property
    def work(self) -> SingleWork | None:
        """Only while its inputs are the ones on screen."""
        try:
            return self._work if self._made_by == self.inputs() else None
        except Refusal:
            return None

    @property
    def snapshot(self) -> Snapshot | None:
        return self._good if self.work else None

    @property
    def is_busy(self) -> bool:
        work = self.work
        return (
            work is not None
            and not work.is_over
            and (work.is_busy or work.snapshot is not self._good)
        )

    def result(self) -> Result:
        if self.is_busy:
            raise Refusal("This run is still going: save it when it has finished.")
        if self.snapshot is None or not self.snapshot.has_advanced:
            raise Refusal("There is no run to save yet: press Run first.")
        return self.snapshot.result()

    def upload(self, path: str) -> None:
        self._read["upload"] = path, self._read_upload(path)
        self.change(upload=path, way="upload")

    def run(self) -> None:
        work = self._own_work()
        work.iterations, self.is_stepping = self.chosen_settings().iterations, False
        self.service.runs.scheduler.allow(work, 1)

    def step(self) -> None:
        work = self._own_work()
        UPPER_LIMITS["iterations"].check(wanted := (work.iterations or 0) + 1, "One more step")
        work.iterations, self.is_stepping = wanted, True
        self.service.runs.scheduler.allow(work, 1)

    def choose_puzzle(self, number: int) -> None:
        work = self._own_work()
        work.puzzle = int(number)
        self.service.runs.scheduler.allow(work, 1)

    def reset(self) -> None:
        if self._work:
            self.service.runs.scheduler.stop(self._work)
        self._work = self._made_by = self._good = None

    def close(self) -> None:
        self.reset()

    def hold(self, is_held: bool) -> None:
        """One picture is soon done, or else ends when its visitor is forgotten."""

    def open_link(self, link: Link) -> None:
        settings = self.service.settings(link.settings.changes())
        if link.data and link.data not in samples(self.service):
            raise Refusal(f"There is no sample picture '{link.data}'.")
        self.change(pack=settings.pack, method=settings.method or self.form.method)
        self._take_options(settings, (*ADVANCED, "shift", "severity"))
        self.change(sample=link.data or self.form.sample)

    def _read_upload(self, path: str) -> Picture:
        if is_container(file := self.service.uploaded(path)):
            raise Refusal("That is a zip: open it in the tab “A folder”.")
        side = max(pack.side for pack in self.service.packs.values())
        return read_target(file, (), side=side).pictures[0]

    def _check(self) -> None:
        self.service.pack(self.form.pack)
        if self.form.method not in offered_methods():
            raise Refusal(f"{self.form.method} is not for one image: choose another method.")

    def _own_work(self) -> SingleWork:
        work, inputs = self.work, self.inputs()
        if work and not work.is_over:
            return work
        settings, pack = self.chosen_settings(), self.service.pack(self.form.pack)
        target = TargetSet((replace(self.picture(), label=None),))
        peak = memory.peak_of(make_plan(pack, target, settings), 1)
        good = self.snapshot
        self.reset()
        self._work = SingleWork(partial(SingleRun, target, settings, pack), peak)
        self._made_by, self._good = inputs, good
        if good:  # it goes on from before its failure
            self._work.snapshot = good
            self._work.iterations = good.iterations if good.has_advanced else None
        return self._work

    def _link(self) -> Link:
        sample = self.form.sample if self.form.way == "sample" else None
        snapshot, settings = self.snapshot, self.chosen_settings()
        if snapshot and snapshot.has_advanced:
            settings = replace(settings, iterations=snapshot.settings.iterations)
        return Link("image", sample, settings)

    def _refresh(self) -> None:
        if (work := self._work) is None:
            return
        if work.is_busy and self.work is None:  # nobody would see it
            self.reset()
        elif work.refusal:
            refusal, work.refusal = work.refusal, None
            raise refusal
        else:
            self._good = work.snapshot
