"""One image: its puzzles, and GeOS on it."""

from collections.abc import Callable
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
from adapt.models.loader import load_permutations
from adapt.models.pack import Pack
from adapt.settings import UPPER_LIMITS, Settings
from adapt.single import SingleRun
from adapt.ui import inputs, markup, single_view
from adapt.ui.controls import EVENT, Controls, LinkMaker
from adapt.ui.lab import Lab, Stream, Visitor
from adapt.ui.scheduler import Priority

TAB = "image"
Values = dict[Component, Any]

_METHODS = [name for name, method in METHODS.items() if method.kind == "ges"]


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
                with gr.Accordion("Advanced", open=False):
                    self.controls.add_pack()
                    self.controls.add(
                        "iterations", "rate", "momentum", "scrambles", "move_backbone", "seed"
                    )
                    LinkMaker(self.controls.components, self._link)
            with gr.Column(scale=3, min_width=320):
                self.notice = inputs.view(elem_id="image-notice")
                self.answers = inputs.view(elem_id="image-answers")
                self.puzzles = inputs.choices(elem_id="image-puzzles")
                self.guess = inputs.view(elem_id="image-guess")
                self.progress = inputs.view(elem_id="image-progress")
        self.outputs = [self.notice, self.answers, self.puzzles, self.guess]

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
        self.open_on = lambda event: on(event, self._open)

    def warm_up(self) -> None:
        settings = self.lab.settings({})
        if (pack := self.lab.pack(settings.pack)).manifest.ges:
            opening = TargetSet((self._samples[self._opening],))
            self.lab.scheduler.allow(Stream(opening, settings, pack, Priority.WARM_UP))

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
        if self.lab.visitor(request.session_hash).single:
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
            single = visitor.single
            if afresh or single is None or visitor.single_settings != settings:
                single = self._start(visitor, settings)
            steps = settings.iterations if afresh else 1
            UPPER_LIMITS["iterations"].check(single.iterations + steps, "One more step")
            if single is visitor.single:
                visitor.single = None  # if this step fails, the next starts afresh
            single.advance(steps)
            visitor.single, visitor.single_settings = single, settings

        self.lab.scheduler.call(work)

    def _start(self, visitor: Visitor, settings: Settings) -> SingleRun:
        assert visitor.picture is not None
        return SingleRun(visitor.picture, settings, self.lab.pack(settings.pack))

    def _choose_puzzle(self, values: Values, request: gr.Request, event: gr.EventData) -> Values:
        def choose(visitor: Visitor) -> None:
            settings = self.controls.settings(values)
            if visitor.single is None:
                single = self.lab.scheduler.call(lambda: self._start(visitor, settings))
                visitor.single, visitor.single_settings = single, settings
            count = len(visitor.single.permutations)
            visitor.permutation = int(event.choice) % count

        return self._act(values, request, choose)

    def _act(self, values: Values, request: gr.Request, act: Callable[[Visitor], None]) -> Values:
        """A refusal changes nothing on the page but the notice."""
        visitor = self.lab.visitor(request.session_hash)
        try:
            if visitor.picture is None:
                self._take_sample(visitor, self._opening)
            act(visitor)
            chosen = self.lab.pack(values[self.controls["pack"]])
            return self._view(visitor, visitor.single.plan.pack if visitor.single else chosen)
        except Refusal as refusal:
            return {self.notice: markup.refusal(refusal)}

    def _plot(self, request: gr.Request) -> str:
        return single_view.progress(self.lab.visitor(request.session_hash).single)

    def _view(self, visitor: Visitor, pack: Pack) -> Values:
        assert visitor.picture is not None
        single, chosen, guess = visitor.single, visitor.permutation, ""
        image = visitor.picture.pictures[0].image(pack.size("ges"))
        permutations = single.permutations if single else load_permutations(pack)
        if single and chosen is not None:
            found = self.lab.scheduler.call(lambda: single.guess(chosen))
            guess = single_view.guess(image, permutations, chosen, found)
        posed = single.posed if single else ()
        return {
            self.notice: "",
            self.answers: single_view.answers(image, single, pack.classes),
            self.puzzles: single_view.puzzles(image, permutations, posed, chosen),
            self.guess: guess,
        }
