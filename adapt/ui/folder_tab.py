"""A folder: a stream of pictures through any method, live."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from adapt import limits, race
from adapt.data import catalogue
from adapt.errors import Refusal
from adapt.links import Link
from adapt.methods import METHODS, find
from adapt.plan import source_names
from adapt.result import read_saved_run
from adapt.serving.lab import Lab
from adapt.serving.streams import Seen, Stream
from adapt.serving.visitor import Visitor
from adapt.settings import Settings
from adapt.ui import diagram, inputs, markup, sharing, stream_view
from adapt.ui.controls import EVENT, Controls, Values, written_pairs
from adapt.ui.folder_input import DEFAULT, FolderInput
from adapt.ui.watching import watch

TAB = "folder"
_METHOD = "tepla-plus"
_EMPTY = markup.note(
    "Press Run. The models meet the pictures one batch at a time and never see a label; labels "
    "only score them. You will see accuracy beside the frozen models', how hard each source is "
    "pushed to change, and how they vote.",
    "placeholder",
)


class FolderTab:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.controls = lab, Controls(lab)
        controls = self.controls
        with gr.Row():
            with gr.Column(scale=1, min_width=300, elem_classes="side"):
                self.input = source = FolderInput(lab, controls)
                with gr.Row(elem_classes="buttons"):
                    run, pause, step, stop, reset = (
                        gr.Button(
                            name,
                            variant="primary" if name == "Run" else "secondary",
                            min_width=48,
                            elem_id=f"folder-{name.lower()}",
                        )
                        for name in ("Run", "Pause", "Step", "Stop", "Reset")
                    )
                controls.add_method(METHODS, _METHOD)
                source.add_sources()
                controls.add_shift_dial()
                source.add_preview()
                with gr.Accordion("Race", open=False) as self._race:
                    self.rivals = gr.Dropdown(
                        [(method.title, name) for name, method in METHODS.items()],
                        value=[],
                        multiselect=True,
                        label="Race against",
                        info="These methods run on the same stream, and share one plot.",
                        elem_id="rivals",
                    )
                    keep = gr.Button("Keep this run, to race the next against it", size="md")
                with gr.Accordion("Advanced", open=False, elem_id="folder-advanced"):
                    controls.add_more_methods()
                    controls.add_pack()
                    controls.add("batch_size", "rate", "momentum", "optimiser", "restore", "order")
                    controls.add("seed", "limit", "joins", "iterations", "scrambles")
                    controls.add("move_backbone", "trace")
                with gr.Accordion("Share, save and open", open=False):
                    sharing.add_link_maker(controls.components | {self.rivals}, self._link)
                    sharing.add_saver(lab, TAB)
                    opener = gr.UploadButton("Open a saved run", size="md", elem_id="open-run")
            with gr.Column(scale=3, min_width=320):
                source.add_summary()
                self.diagram = inputs.choices(_diagram(_METHOD), elem_id="folder-diagram")
                self.status = inputs.view(elem_id="folder-status")
                self.view = inputs.view(_EMPTY, elem_id="folder-view")
        shown = [self.status, self.view, self.diagram, controls["joins"]]
        self.outputs = [*source.outputs, *shown, self.rivals, self._race, controls.dial]

        source.listen()
        controls["method"].change(_diagram, controls["method"], self.diagram, **EVENT)
        everything = controls.components | source.inputs | {self.rivals}
        for event, handler in (
            (run.click, self._run),
            (step.click, self._step),
            (self.diagram.select, self._next_part),
            (source.sources.input, self._switch_on),
        ):
            event(handler, everything, shown, trigger_mode="multiple", **EVENT)
        pause.click(self._pause, **EVENT)
        stop.click(self._stop, None, shown, **EVENT)
        reset.click(self._reset, controls["method"], shown, **EVENT)
        keep.click(self._keep, None, self.status, **EVENT)
        opener.upload(self._open, opener, [self.status, self.view], **EVENT)

    def opened(self, link: Link | None, visitor: Visitor) -> Iterator[Values]:
        """The tab as a link describes it, or as it is at first."""
        settings = self.lab.settings(link.settings.changes() if link else {})
        method, rivals = find(settings.method or _METHOD), link.race if link else ()
        race.entrants(settings, [method.name, *rivals])
        data = link.data if link and link.data else DEFAULT
        if data not in catalogue.NAMES:
            raise Refusal(f"This link names the set '{data}', which this server does not have.")
        if unknown := set(settings.sources or ()) - {
            *source_names(self.lab.pack(settings.pack), method.kind)
        }:
            raise Refusal(f"This link names sources that the pack lacks: {markup.listed(unknown)}.")
        values = self.controls.values(replace(settings, method=method.name))
        yield from self.input.read(visitor, values, data)
        if link:
            racing = {self.rivals: list(rivals), self._race: gr.update(open=bool(rivals))}
            yield self.controls.restored(replace(settings, method=method.name)) | racing

    def _settings(self, visitor: Visitor, values: Values) -> Settings:
        settings = self.controls.settings(values, labels=visitor.labels)
        ticked = settings.sources or ()
        return replace(settings, joins=tuple(join for join in settings.joins if join[0] in ticked))

    def _link(self, values: Values, request: gr.Request) -> Link:
        target = self.lab.visitor(request.session_hash).target
        settings, rivals = self.controls.settings(values), tuple(values[self.rivals] or ())
        return Link(TAB, target.name if target else None, settings, rivals)

    def _run(self, values: Values, request: gr.Request) -> Iterator[Values]:
        yield from self._go(self.lab.visitor(request.session_hash), values, math.inf)

    def _step(self, values: Values, request: gr.Request) -> Iterator[Values]:
        yield from self._go(self.lab.visitor(request.session_hash), values, 1)

    def _next_part(self, values: Values, request: gr.Request) -> Iterator[Values]:
        """Walks through the last batch, and after its last part takes another."""
        visitor, method = self.lab.visitor(request.session_hash), values[self.controls["method"]]
        stream, stage = next(iter(visitor.streams.get(TAB, [])), None), visitor.stage
        is_walking = stream and stream.shown and stream.settings.method == method
        if stream and is_walking and stage is not None and stage + 1 < len(diagram.parts(method)):
            yield self._mark(visitor, stream, stage + 1)
        else:
            yield from self._go(visitor, values, 1)

    def _mark(self, visitor: Visitor, stream: Stream, stage: int) -> Values:
        visitor.stage, method = stage, stream.settings.method or _METHOD
        assert stream.work.run is not None
        told = diagram.told(method, stage, stream.work.run.steps[stream.shown - 1])
        text = f"Batch {stream.shown}: {told}"
        return {self.diagram: diagram.diagram(method, [stage], text, "Next part")}

    def _go(self, visitor: Visitor, values: Values, steps: float) -> Iterator[Values]:
        """Goes on with a paused run, unless the pictures or settings have changed since."""
        streams, lab = visitor.streams.get(TAB, []), self.lab
        try:
            target, settings = self.input.target(visitor, values), self._settings(visitor, values)
            rivals = values[self.rivals] or ()
            entrants = race.entrants(settings, [settings.method or _METHOD, *rivals])
            is_same = [stream.settings for stream in streams] == entrants
            if not is_same or streams[0].target is not target or all(s.has_ended for s in streams):
                runs = [(target, each, lab.pack(settings.pack)) for each in entrants]
                streams = lab.begin(visitor, TAB, lab.runs.open_all(runs, lab.priority(visitor)))
        except Refusal as refusal:  # before the last run is given up
            yield {self.status: markup.refusal(refusal)}
            return
        lab.runs.advance(streams, steps)
        visitor.stage = None
        if steps > 1:
            yield {self.diagram: _diagram(settings.method or _METHOD)}
        yield from self._watch(visitor)
        if steps == 1 and visitor.streams.get(TAB) is streams and streams[0].shown:
            yield self._mark(visitor, streams[0], 0)

    def _switch_on(self, values: Values, request: gr.Request) -> Iterator[Values]:
        """A source that is ticked during a run joins it from the next batch."""
        visitor, lab = self.lab.visitor(request.session_hash), self.lab
        streams, ticked = visitor.streams.get(TAB, []), tuple(values[self.input.sources])
        old = streams[0] if len(streams) == 1 and not streams[0].has_ended else None
        had = {*(old.settings.sources or ())} if old else set()
        if not (old and old.shown and had < {*ticked} and visitor.kind == "sources"):
            yield {self.status: gr.skip()}
            return
        was_running = old.wanted == math.inf
        lab.runs.settle(old)
        joins = (*old.settings.joins, *((name, old.shown) for name in ticked if name not in had))
        try:
            settings = replace(old.settings, sources=ticked, joins=joins)
            new = lab.runs.branch(old, settings, lab.pack(settings.pack))
        except Refusal as refusal:
            yield {self.status: markup.refusal(refusal)}
            return
        steps = math.inf if was_running else old.shown - new.shown  # it may have to catch up
        lab.runs.advance(lab.begin(visitor, TAB, [new]), steps)
        yield {self.controls["joins"]: written_pairs(joins)}
        yield from self._watch(visitor)

    def _watch(self, visitor: Visitor) -> Iterator[Values]:
        kept = list(visitor.kept)

        def draw(seen: list[Seen], has_ended: bool) -> str:
            return stream_view.details(seen, has_ended, kept)

        for status, view in watch(self.lab, visitor, TAB, draw, None if kept else TAB):
            yield {self.status: status, self.view: view}

    def _pause(self, request: gr.Request) -> None:
        self.lab.runs.advance(self.lab.visitor(request.session_hash).streams.get(TAB, []), 0)

    def _stop(self, request: gr.Request) -> Iterator[Values]:
        visitor = self.lab.visitor(request.session_hash)
        if TAB not in visitor.streams:
            yield {self.status: gr.skip()}
            return
        self.lab.runs.stop(visitor.streams[TAB])
        yield from self._watch(visitor)

    def _reset(self, method: str, request: gr.Request) -> tuple[str, str, str, str]:
        self.lab.clear(visitor := self.lab.visitor(request.session_hash), TAB)
        visitor.kept, visitor.stage = [], None
        return "", _EMPTY, _diagram(method), ""

    def _keep(self, request: gr.Request) -> str:
        visitor = self.lab.visitor(request.session_hash)
        if TAB not in visitor.results:
            return markup.note("There is no run to keep yet: let one finish first.", "refusal")
        visitor.kept = [visitor.results[TAB]]
        text = "Kept. Change a setting and press Run, or open a saved run. Reset forgets it."
        return markup.note(text, "saved")

    def _open(self, path: str, request: gr.Request) -> tuple[str, Any]:
        try:
            limits.SAVED_RUN.check(Path(path).stat().st_size / 1e6, "This file")
            result = read_saved_run(Path(path).read_bytes())
        except Refusal as refusal:
            return markup.refusal(refusal), gr.skip()
        visitor = self.lab.visitor(request.session_hash)
        view = stream_view.details([Seen(result, [])], True, visitor.kept)
        self.lab.clear(visitor, TAB)
        visitor.finished[TAB], visitor.results[TAB] = view, result
        text = (
            f"A saved run{f' by {result.name}' if result.name else ''}: {result.method} with "
            f"{result.pack} on {markup.counted(result.images, 'picture')}. {result.answer}"
        )
        return markup.note(text, "saved"), view


def _diagram(method: str) -> str:
    return diagram.diagram(method, button="Step through it")
