"""A folder: a stream of pictures through any method."""

import contextlib
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from adapt import limits, methods
from adapt.data import catalogue
from adapt.data.target import TargetSet
from adapt.engine.plan import Plan, make_plan, source_names
from adapt.errors import Refusal
from adapt.evaluation.result import Result, read_saved_run
from adapt.methods import Method
from adapt.models.model_set import ModelSet
from adapt.report import race
from adapt.serving.links import Link
from adapt.serving.service import Service
from adapt.serving.sessions.pictures import UPLOAD, Choice, Pictures
from adapt.serving.sessions.session import Form, Identity, Text
from adapt.serving.sessions.shown import Shown, StreamSession
from adapt.settings import Settings

ADVANCED = (
    *("batch_size", "rate", "momentum", "optimiser", "restore", "order", "seed", "limit"),
    *("classes", "joins", "iterations", "scrambles", "move_backbone", "trace"),
)
Rows = Literal["all", "changed", "wrong", "least sure", "skipped"]


class FolderForm(Form):
    pack: Text
    data: Text = "sample:doodle"
    upload: Text | None = None
    domain: Text | None = None
    method: Text = "tepla-plus"
    sources: list[Text] | None = None  # None is all but the target's own
    rivals: list[Text] = Field(default_factory=list)
    labels: dict[Text, Text] = Field(default_factory=dict)
    unknown: Text | None = None  # this label is about to be mapped
    known: Text | None = None  # to this class
    rows: Rows = "all"
    first_row: NonNegativeInt = 0


@dataclass(frozen=True)
class _Joining:
    inputs: Hashable
    at: int  # the batch
    was_running: bool


class FolderSession(StreamSession[FolderForm]):
    ACTIONS = (
        *StreamSession.ACTIONS,
        *("upload", "map_label", "unmap_label", "run", "step", "next_part", "pause", "stop"),
        *("reset", "keep", "open_run"),
    )

    def __init__(self, service: Service, identity: Identity) -> None:
        super().__init__(service, identity, FolderForm(pack=service.default_models))
        self.pictures = Pictures(service)
        self.kept: Result | None = None
        self.part: int | None = None  # of the diagram, for the last batch
        self._steps_wanted: float = 0  # once the pictures have been read
        self._joining: _Joining | None = None
        self._default: tuple[Hashable, Plan | None] = (None, None)
        self.refresh()

    @property
    def pack(self) -> ModelSet:
        return self.service.models(self.form.pack)

    @property
    def method(self) -> Method:
        return methods.find(self.form.method)

    @property
    def labels(self) -> dict[str, str]:
        """The mappings that apply to these pictures and this pack."""
        unknown, classes = self.pictures.unknown_labels, self.pack.classes
        return {a: b for a, b in self.form.labels.items() if a in unknown and b in classes}

    @property
    def unmapped(self) -> list[str]:
        return [name for name in self.pictures.unknown_labels if name not in self.labels]

    @property
    def left_out(self) -> tuple[str, ...]:
        """The sources that were trained on the target's own domain."""
        return plan.left_out if (plan := self._default_plan()) else ()

    @property
    def is_busy(self) -> bool:
        return self.pictures.reading is not None or self._joining is not None or super().is_busy

    @property
    def is_stale(self) -> bool:
        return self._joining is None and super().is_stale

    def value(self, name: str) -> Any:
        if name == "sources":
            available, plan = source_names(self.pack, self.method.family), self._default_plan()
            usual = plan.sources if plan else available
            ticked = usual if self.form.sources is None else self.form.sources
            return [source for source in available if source in ticked]
        if name == "unknown" and self.form.unknown not in self.unmapped:
            return next(iter(self.unmapped), None)
        if name == "known" and self.form.known not in self.pack.classes:
            return None
        return super().value(name)

    def entrants(self) -> list[Settings]:
        ticked = tuple(self.value("sources"))
        settings = self.settings(pack=self.form.pack, sources=ticked, labels=self.labels)
        settings = (
            settings if self.form.pack in self.service.stock else replace(settings, classes=())
        )
        joins = tuple(join for join in settings.joins if join[0] in ticked)
        return race.entrants(replace(settings, joins=joins), [self.form.method, *self.form.rivals])

    def inputs(self) -> Hashable:
        return self._choice(), tuple(self.entrants())

    def upload(self, path: str) -> None:
        self.change(data=UPLOAD, upload=path, domain=None)
        self.pictures.try_again()

    def map_label(self) -> None:
        if not (self.value("unknown") and self.value("known")):
            raise Refusal("Choose a folder, and the class that it should count as.")
        labels = self.form.labels | {self.value("unknown"): self.value("known")}
        self.change(labels=labels, known=None)

    def unmap_label(self, name: str) -> None:
        self.change(labels={a: b for a, b in self.form.labels.items() if a != name})

    def run(self) -> None:
        self._go(math.inf)

    def step(self) -> None:
        self._go(1)

    def next_part(self, parts: int) -> None:
        """Walks through the last batch, and after its last part takes another."""
        if self.part is not None and self.part + 1 < parts and not self.is_stale:
            self.part += not self.is_busy
        else:
            self._go(1)

    def pause(self) -> None:
        self._steps_wanted = 0
        if self._joining:
            self._joining = replace(self._joining, was_running=False)
        elif self.shown:
            self.service.runs.advance(self.shown.streams, 0)

    def stop(self) -> None:
        self._steps_wanted, self._joining = 0, None
        self.service.runs.stop(self.shown.streams if self.shown else [])

    def reset(self) -> None:
        self.stop()
        self._show(None)
        self.kept = self.part = None
        self.change(joins="")

    def keep(self) -> None:
        self.kept = self.result().runs()[0]

    def open_run(self, path: str) -> None:
        file = self.service.uploaded(path)
        limits.SAVED_RUN.check(file.stat().st_size / 1e6, "This file")
        saved = read_saved_run(file.read_bytes())
        link = Link("folder", saved.data, saved.settings, tuple(r.method for r in saved.rivals))
        self.stop()
        self._show(Shown(None, link, saved=saved, kept=self.kept))
        self.part = None

    def open_link(self, link: Link) -> None:
        settings, data = self.service.settings(link.settings.changes()), link.data or self.form.data
        method = methods.find(settings.method or self.form.method)
        race.entrants(settings, [method.name, *link.race])
        if data not in catalogue.NAMES:
            raise Refusal(f"This link names the set '{data}', which this server does not have.")
        available = source_names(self.service.models(settings.pack), method.family)
        if unknown := sorted({*(settings.sources or ())} - {*available}):
            raise Refusal(f"This link names sources that the pack lacks: {', '.join(unknown)}.")
        self._take_options(replace(settings, joins=()), (*ADVANCED, "shift", "severity"))
        self.change(data=data, pack=settings.pack, method=method.name, rivals=link.race)
        self.change(labels=dict(settings.labels), joins=_written(settings.joins))
        self.refresh()
        self.change(sources=settings.sources)

    def restore(self, form: FolderForm) -> None:
        # Anew, so that the default sample is nothing to fall back on.
        self.pictures = Pictures(self.service)
        super().restore(form)

    def close(self) -> None:
        self.pictures.cancel()
        super().close()

    def _choice(self) -> Choice:
        form = self.form
        upload, domain = (form.upload, form.domain) if form.data == UPLOAD else (None, None)
        return Choice(form.data, upload, domain, form.pack)

    def _check(self) -> None:
        self.service.models(self.form.pack)
        for name in (self.form.method, *self.form.rivals):
            methods.find(name)

    def _default_plan(self) -> Plan | None:
        target, family = self.pictures.target, self.method.family
        if self._default[0] != (key := (self.pictures.version, family)):
            frozen = Settings(method=methods.FROZEN[family].name)
            has_plan = target and self.pack.domains(family)
            self._default = (
                key,
                make_plan(self.pack, target, frozen) if target and has_plan else None,
            )
        return self._default[1]

    def _choose(self, name: str, value: Any) -> None:
        could_join, had, family = not self.is_stale, self.value("sources"), self.method.family
        if name == "sources" and {*value} == {*had}:
            return
        self.change(**{name: value})
        if name == "pack" or self.method.family != family:  # whose models have sources of their own
            self.change(sources=None)
        if name == "rows":
            self.change(first_row=0)
        if name == "sources" and could_join and {*had} < {*value} and self.method.is_stream:
            self._join([source for source in value if source not in had])

    def _join(self, added: list[str]) -> None:
        """A source that is ticked during a run joins it from the next batch."""
        if not self.shown or len(self.shown.streams) != 1 or self.shown.has_ended:
            return
        (old,) = self.shown.streams
        was_running = self._joining.was_running if self._joining else old.wanted == math.inf
        if not old.shown:  # nothing is lost by starting again
            self._steps_wanted = old.wanted
            return
        at = self.service.runs.settle(old)
        joins = [pair for pair in self.entrants()[0].joins if pair[0] not in added]
        self.change(joins=_written([*joins, *((name, at) for name in added)]))
        self._joining = _Joining(self.inputs(), at, was_running)

    def _go(self, steps: float) -> None:
        if self._joining:
            self._joining = replace(self._joining, was_running=steps > 1)
        elif self.pictures.reading:
            self._steps_wanted = steps
        else:
            self._start(self.pictures.needed(), steps)

    def _start(self, target: TargetSet, steps: float) -> None:
        runs = [(target, settings, self.pack) for settings in self.entrants()]
        self._play(lambda: self.service.runs.open_all(runs, self.priority), steps, kept=self.kept)
        self.part = 0 if steps == 1 else None
        self.change(first_row=0)

    def _link_to_form(self) -> Link:
        data = None if self.form.data == UPLOAD else self.form.data
        first, *rivals = self.entrants()
        # A rival may read a setting that the first method does not.
        settings = self.settings(pack=first.pack, method=first.method) if rivals else first
        settings = replace(settings, sources=first.sources, joins=first.joins, labels=())
        settings = replace(settings, labels=first.labels) if data else settings
        return Link("folder", data, settings, tuple(self.form.rivals))

    def _refresh(self) -> None:
        own_domains = self.pictures.own_domains
        try:
            self.pictures.follow(self._choice())
        except Refusal:
            self._steps_wanted = 0
            if good := self.pictures.last_good:  # so that a wrong file loses nothing
                self.change(data=good.data, pack=good.pack)
                if good.data == UPLOAD or self.form.upload is None:
                    self.change(upload=good.upload, domain=good.domain)
                self.pictures.follow(self._choice())
            raise
        if own_domains is not None and own_domains != self.pictures.own_domains:
            self.change(sources=None)
        super()._refresh()
        if self._steps_wanted and not self.pictures.reading:
            steps, self._steps_wanted = self._steps_wanted, 0
            self._start(self.pictures.needed(), steps)
        if self._joining and not (self.shown and self.shown.is_busy):
            joining, self._joining = self._joining, None
            self._branch(joining)

    def _branch(self, joining: _Joining) -> None:
        with contextlib.suppress(Refusal):  # then the form has changed since, and says so itself
            if self.shown is None or self.shown.has_ended or joining.inputs != self.inputs():
                return
            (old,), (settings,) = self.shown.streams, self.entrants()
            new = self.service.runs.branch(old, settings, self.pack)
            self._show(Shown(joining.inputs, self._link_to_form(), [new], kept=self.shown.kept))
            # It has to catch up if another visitor had taken the old run further.
            self.service.runs.advance(
                [new], math.inf if joining.was_running else joining.at - new.shown
            )


def _written(joins: Iterable[tuple[str, int]]) -> str:
    return ",".join(f"{name}={batch}" for name, batch in joins)
