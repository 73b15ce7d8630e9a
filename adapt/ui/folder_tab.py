"""A folder: a stream of pictures through any method, live."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from adapt import limits
from adapt.data import catalogue
from adapt.errors import Refusal
from adapt.links import Link
from adapt.methods import METHODS, find
from adapt.plan import make_plan, source_names
from adapt.result import read_saved_run
from adapt.settings import Settings
from adapt.ui import inputs, markup, stream_view
from adapt.ui.controls import EVENT, Controls, LinkMaker
from adapt.ui.folder_input import DEFAULT, FolderInput, Values
from adapt.ui.lab import Lab, Stream, Visitor
from adapt.ui.watching import watch

TAB = "folder"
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
                controls.add_method(METHODS, "tepla-plus")
                source.add_sources()
                with gr.Accordion("Advanced", open=False, elem_id="folder-advanced"):
                    controls.add_pack()
                    controls.add("batch_size", "rate", "momentum", "optimiser", "restore", "order")
                    controls.add("seed", "limit", "iterations", "scrambles", "move_backbone")
                with gr.Accordion("Share, save and open", open=False):
                    LinkMaker(controls.components, self._link)
                    name = gr.Textbox(label="Your name", max_lines=1, max_length=200)
                    answer = gr.Textbox(label="Your answer", lines=3, max_length=20_000)
                    save, saved = gr.Button("Save the last run", size="md"), inputs.view()
                    opener = gr.UploadButton("Open a saved run", size="md", elem_id="open-run")
            with gr.Column(scale=3, min_width=320):
                source.add_summary()
                self.status = inputs.view(elem_id="folder-status")
                self.view = inputs.view(_EMPTY, elem_id="folder-view")
        shown = [self.status, self.view]
        self.outputs = [*source.outputs, *shown]

        chosen = source.inputs
        gr.on(
            [source.data.input, controls["pack"].input],
            source.choose,
            chosen,
            source.outputs,
            **EVENT,
        )
        source.picker.upload(source.receive, chosen | {source.picker}, source.outputs, **EVENT)
        source.domain.input(source.choose_domain, chosen | {source.domain}, source.outputs, **EVENT)
        mapping = chosen | {source.unknown, source.known}
        source.map_button.click(source.map_label, mapping, source.outputs, **EVENT)
        controls["method"].input(source.change_method, chosen, source.outputs, **EVENT)

        everything = controls.components | chosen
        run.click(self._run, everything, shown, trigger_mode="multiple", **EVENT)
        step.click(self._step, everything, shown, trigger_mode="multiple", **EVENT)
        pause.click(self._pause, **EVENT)
        stop.click(self._stop, None, shown, **EVENT)
        reset.click(self._reset, None, shown, **EVENT)
        save.click(self._save, [name, answer], saved, **EVENT)
        opener.upload(self._open, opener, shown, **EVENT)

    def opened(self, link: Link | None, visitor: Visitor) -> Iterator[Values]:
        """The tab as a link describes it, or as it is at first."""
        settings = self.lab.settings(link.settings.changes() if link else {})
        method = find(settings.method or "tepla-plus")
        data = link.data if link and link.data else DEFAULT
        if data not in catalogue.NAMES:
            raise Refusal(f"This link names the set '{data}', which this server does not have.")
        if unknown := set(settings.sources or ()) - {
            *source_names(self.lab.pack(settings.pack), method.kind)
        }:
            raise Refusal(f"This link names sources that the pack lacks: {markup.listed(unknown)}.")
        values = self.controls.restored(replace(settings, method=method.name))
        yield from self.input.read(visitor, values, data)
        if link:
            yield values

    def _link(self, values: Values, request: gr.Request) -> Link:
        target = self.lab.visitor(request.session_hash).target
        return Link(TAB, target.name if target else None, self.controls.settings(values))

    def _run(self, values: Values, request: gr.Request) -> Iterator[tuple[str, Any]]:
        yield from self._go(self.lab.visitor(request.session_hash), values, math.inf)

    def _step(self, values: Values, request: gr.Request) -> Iterator[tuple[str, Any]]:
        yield from self._go(self.lab.visitor(request.session_hash), values, 1)

    def _go(self, visitor: Visitor, values: Values, steps: float) -> Iterator[tuple[str, Any]]:
        """Goes on with a paused run, unless the pictures or settings have changed since."""
        stream = visitor.streams.get(TAB)
        try:
            target = self.input.target(visitor, values)
            settings: Settings = self.controls.settings(values, labels=visitor.labels)
            pack = self.lab.pack(settings.pack)
            make_plan(pack, target, settings)  # refuse now, before the last run is given up
        except Refusal as refusal:
            yield markup.refusal(refusal), gr.skip()
            return
        is_same = stream and stream.target is target and stream.settings == settings
        if stream is None or not is_same or stream.is_over or stream.has_ended:
            stream = self.lab.begin(visitor, TAB, Stream(target, settings, pack))
        self.lab.scheduler.allow(stream, steps)
        yield from watch(self.lab, visitor, TAB, stream_view.details)

    def _pause(self, request: gr.Request) -> None:
        if stream := self.lab.visitor(request.session_hash).streams.get(TAB):
            self.lab.scheduler.allow(stream, 0)

    def _stop(self, request: gr.Request) -> Iterator[tuple[Any, Any]]:
        visitor = self.lab.visitor(request.session_hash)
        if TAB not in visitor.streams:
            yield gr.skip(), gr.skip()
            return
        self.lab.scheduler.stop(visitor.streams[TAB])
        yield from watch(self.lab, visitor, TAB, stream_view.details)

    def _reset(self, request: gr.Request) -> tuple[str, str]:
        self.lab.clear(self.lab.visitor(request.session_hash), TAB)
        return "", _EMPTY

    def _save(self, name: str, answer: str, request: gr.Request) -> str:
        result = self.lab.visitor(request.session_hash).results.get(TAB)
        try:
            if result is None:
                raise Refusal("There is no run to save yet: let one finish, or stop it.")
            data = result.signed(name or "", answer or "").model_dump_json(indent=1).encode()
        except Refusal as refusal:
            return markup.refusal(refusal)
        return markup.download("saved-run.json", data, "Download the saved run")

    def _open(self, path: str, request: gr.Request) -> tuple[str, Any]:
        try:
            limits.SAVED_RUN.check(Path(path).stat().st_size / 1e6, "This file")
            result = read_saved_run(Path(path).read_bytes())
        except Refusal as refusal:
            return markup.refusal(refusal), gr.skip()
        view = stream_view.details(result, None, has_ended=True)
        visitor = self.lab.visitor(request.session_hash)
        self.lab.clear(visitor, TAB)
        visitor.finished[TAB], visitor.results[TAB] = view, result
        text = (
            f"A saved run{f' by {result.name}' if result.name else ''}: {result.method} with "
            f"{result.pack} on {markup.counted(result.images, 'picture')}. {result.answer}"
        )
        return markup.note(text, "saved"), view
