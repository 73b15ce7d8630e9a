"""One image: its puzzles, and GeOS on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from adapt.data import catalogue
from adapt.data.entries import is_container
from adapt.data.target import TargetSet, read_target
from adapt.errors import Refusal
from adapt.links import Link
from adapt.methods import METHODS
from adapt.models.loader import load_puzzles
from adapt.plan import make_plan
from adapt.serving import memory
from adapt.serving.lab import Lab
from adapt.serving.scheduler import Priority
from adapt.serving.visitor import Visitor
from adapt.settings import UPPER_LIMITS, Settings
from adapt.single import SingleRun
from adapt.ui import inputs, markup, sharing, single_view
from adapt.ui.controls import EVENT, Controls, Values

TAB = "image"

_METHODS = [name for name, method in METHODS.items() if method.kind == "ges" and name != "jigen-os"]


class ImageTab:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.controls = lab, Controls(lab)
        self._samples = catalogue.showcase(lab.pack(Settings().pack).classes)
        self._opening = next(iter(self._samples))
        with gr.Row():
            with gr.Column(scale=1, min_width=300, elem_classes="side"):
                with gr.Tabs() as self.input_tabs:
                    with gr.Tab("Sample", id="sample"):
                        samples = inputs.choices(self._sample_buttons())
                    with gr.Tab("Upload", id="upload"):
                        upload = inputs.PictureInput(
                            sources=["upload", "clipboard", "webcam"],
                            label="Upload, paste or photograph",
                            height=230,
                            buttons=[],
                            elem_id="picture-upload",
                        )
                    with gr.Tab("Draw", id="draw"):
                        pad = inputs.drawing_pad()
                with gr.Row(elem_classes="buttons"):
                    run = gr.Button("Run", variant="primary", min_width=60, elem_id="image-run")
                    step = gr.Button("Step", min_width=60, elem_id="image-step")
                    reset = gr.Button("Reset", min_width=60, elem_id="image-reset")
                self.controls.add_method(_METHODS, "geos-plus")
                self.controls.add_shift_dial()
                with gr.Accordion("Advanced", open=False):
                    self.controls.add_more_methods()
                    self.controls.add_pack()
                    self.controls.add(
                        "iterations", "rate", "momentum", "scrambles", "move_backbone", "seed"
                    )
                    sharing.add_link_maker(self.controls.components, self._link)
            with gr.Column(scale=3, min_width=320):
                self.notice = inputs.view(elem_id="image-notice")
                self.diagram = inputs.view(elem_id="image-diagram")
                self.answers = inputs.view(elem_id="image-answers")
                self.puzzles = inputs.choices(elem_id="image-puzzles")
                self.guess = inputs.view(elem_id="image-guess")
                self.progress = inputs.view(elem_id="image-progress")
        self.outputs = [self.notice, self.answers, self.puzzles, self.diagram, self.guess]

        def on(event: Callable[..., Any], handler: Callable[..., Values], *more: Component) -> None:
            shown = event(handler, self.controls.components | set(more), self.outputs, **EVENT)
            shown.then(self._plot, None, self.progress, **EVENT)  # the answer need not wait for it

        on(samples.select, self._choose_sample)
        on(self.puzzles.select, self._choose_puzzle)
        for source, event in ((upload, upload.input), (pad, pad.upload)):
            on(event, self._receiver(source), source)
        on(run.click, self._run)
        on(step.click, self._step)
        on(reset.click, self._reset)
        dial = [self.controls[name].input for name in ("shift", "severity")]
        on(partial(gr.on, dial, trigger_mode="always_last"), self._reset)
        on(self.controls["method"].input, self._reset)
        on(self.controls.method_chosen.then, self._reset)
        self.open_on = lambda event: on(event, self._open)

    def warm_up(self) -> None:
        settings = self.lab.settings({})
        if (pack := self.lab.pack(settings.pack)).has_puzzles:
            picture = replace(self._samples[self._opening], label=None)  # maybe of no class here
            opening = TargetSet((picture,))
            self.lab.runs.advance([self.lab.runs.open(opening, settings, pack, Priority.WARM_UP)])

    def restored(self, link: Link, visitor: Visitor) -> Values:
        settings = self.lab.settings(link.settings.changes())
        if settings.method not in (None, *_METHODS):
            raise Refusal(f"This link asks for {settings.method}, which is not for one image.")
        if link.data:
            self._take_sample(visitor, link.data)
        return self.controls.restored(settings)

    def _link(self, values: Values, request: gr.Request) -> Link:
        visitor = self.lab.visitor(request.session_hash)
        return Link(TAB, visitor.picture_name, self.controls.settings(values))

    def _sample_buttons(self) -> str:
        buttons = (
            f'<button data-choice="{escape(name)}">{markup.thumbnail(picture, 64, name)}</button>'
            for name, picture in self._samples.items()
        )
        return markup.box("samples", buttons)

    def _take_sample(self, visitor: Visitor, name: str) -> None:
        if name not in self._samples:
            raise Refusal(f"There is no sample picture '{name}'.")
        visitor.show(TargetSet((self._samples[name],)), name)

    def _open(self, values: Values, request: gr.Request) -> Values:
        if self.lab.visitor(request.session_hash).single_settings:
            return {self.notice: gr.skip()}
        return self._act(values, request, lambda visitor: None)

    def _choose_sample(self, values: Values, request: gr.Request, event: gr.EventData) -> Values:
        return self._act(values, request, lambda v: self._take_sample(v, str(event.choice)))

    def _receiver(self, source: Component) -> Callable[[Values, gr.Request], Values]:
        def receive(values: Values, request: gr.Request) -> Values:
            def take(visitor: Visitor) -> None:
                if is_container(Path(values[source])):
                    raise Refusal("That is a zip: open it in the tab “A folder”.")
                visitor.show(read_target(values[source], ()), None)

            return self._act(values, request, take) if values[source] else {self.notice: ""}

        return receive

    def _reset(self, values: Values, request: gr.Request) -> Values:
        return self._act(values, request, lambda v: v.show(v.picture, v.picture_name))

    def _run(self, values: Values, request: gr.Request) -> Values:
        def run(visitor: Visitor) -> None:
            self._advance(visitor, self.controls.settings(values), afresh=True)

        return self._act(values, request, run)

    def _step(self, values: Values, request: gr.Request) -> Values:
        def step(visitor: Visitor) -> None:
            self._advance(visitor, self.controls.settings(values), afresh=False)

        return self._act(values, request, step)

    def _advance(self, visitor: Visitor, settings: Settings, afresh: bool) -> None:
        def work() -> None:
            if afresh or visitor.single_settings != settings:
                single = self._start(visitor, settings)
            else:
                single = self._current(visitor, settings)
                UPPER_LIMITS["iterations"].check(single.iterations + 1, "One more step")
                visitor.single = None  # if this step fails, the next rebuilds what came before
            single.advance(settings.iterations if afresh else 1)
            self.lab.keep_single(visitor, single)
            visitor.single_settings, visitor.single_steps = settings, single.iterations
            visitor.is_stepping = not afresh

        self.lab.runs.scheduler.call(work)

    def _start(self, visitor: Visitor, settings: Settings) -> SingleRun:
        assert visitor.picture is not None
        pack = self.lab.pack(settings.pack)
        memory.peak_of(make_plan(pack, visitor.picture, settings), 1)
        return SingleRun(visitor.picture, settings, pack)

    def _current(self, visitor: Visitor, settings: Settings) -> SingleRun:
        """On the computing thread."""
        if single := visitor.single:
            return single
        settings = visitor.single_settings or settings
        single = self._start(visitor, settings)
        if visitor.single_steps is not None:
            single.advance(visitor.single_steps)
        self.lab.keep_single(visitor, single)
        visitor.single_settings = settings
        return single

    def _choose_puzzle(self, values: Values, request: gr.Request, event: gr.EventData) -> Values:
        def choose(visitor: Visitor) -> None:
            settings = self.controls.settings(values)
            single = self.lab.runs.scheduler.call(lambda: self._current(visitor, settings))
            visitor.permutation = int(event.choice) % len(single.puzzles)

        return self._act(values, request, choose)

    def _act(self, values: Values, request: gr.Request, act: Callable[[Visitor], None]) -> Values:
        """A refusal changes nothing on the page but the notice."""
        visitor = self.lab.visitor(request.session_hash)
        try:
            if visitor.picture is None:
                self._take_sample(visitor, self._opening)
            act(visitor)
            return self._view(visitor, values)
        except Refusal as refusal:
            return {self.notice: markup.refusal(refusal)}

    def _plot(self, request: gr.Request) -> str:
        return single_view.progress(self.lab.visitor(request.session_hash).single)

    def _view(self, visitor: Visitor, values: Values) -> Values:
        assert visitor.picture is not None
        single, chosen, guess = visitor.single, visitor.permutation, ""
        pack = single.plan.pack if single else self.lab.pack(values[self.controls["pack"]])
        picture = (
            single.picture if single else self.controls.shifted(visitor.picture.pictures[0], values)
        )
        image, puzzles = (
            picture.image(pack.size("ges")),
            single.puzzles if single else load_puzzles(pack),
        )
        if single and chosen is not None:
            found = self.lab.runs.scheduler.call(lambda: single.guess(chosen))
            guess = single_view.guess(image, puzzles, chosen, found)
        method = single.plan.method.name if single else values[self.controls["method"]]
        return {
            self.notice: "",
            self.answers: single_view.answers(image, single, pack.classes),
            self.puzzles: single_view.puzzles(
                image, puzzles, single.posed if single else (), chosen
            ),
            self.diagram: single_view.method(method, single, visitor.is_stepping),
            self.guess: guess,
        }
