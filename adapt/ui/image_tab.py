"""One image: its puzzles, and GeOS on it."""

from dataclasses import replace

import gradio as gr

from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.methods import METHODS
from adapt.models.family import Family
from adapt.models.loader import load_puzzles
from adapt.serving.scheduler import Priority
from adapt.serving.service import Service
from adapt.serving.sessions.image import ADVANCED, ImageSession, offered_methods, samples
from adapt.ui import inputs, markup, single_view, status_view
from adapt.ui.controls import Controls, refusal_of
from adapt.ui.wire import Drawing, Screen


class ImageTab(Controls):
    def __init__(self, service: Service) -> None:
        super().__init__(service, "image")
        self._thumbnails = {
            name: markup.thumbnail(p, 64, name) for name, p in samples(service).items()
        }
        with gr.Row():
            with gr.Column(scale=1, min_width=300, elem_classes="side"):
                self._add_controls()
            with gr.Column(scale=3, min_width=320):
                self.notice, self.diagram = self.view("notice"), self.view("diagram")
                self.answers, self.puzzles = self.view("answers"), self.view("puzzles")
                self.guess, self.progress = self.view("guess"), self.view("progress")

    def _add_controls(self) -> None:
        with gr.Tabs(elem_id="image-ways") as self.menus["way"]:
            with gr.Tab("Sample", id="sample"):
                self.samples = self.view("samples")
            with gr.Tab("Upload", id="upload"):
                inputs.picture_picker()
            with gr.Tab("Draw", id="draw"):
                inputs.drawing_pad(self.tab)
        with gr.Row(elem_classes="buttons"):
            for name in ("Run", "Step", "Reset"):
                is_run = name == "Run"
                self.add_button(name, name.lower(), is_run, reveals="image-diagram" * is_run)
        self.add_method(offered_methods())
        self.add_shift_dial()
        with gr.Accordion("Advanced", open=False):
            self.add_more_methods()
            self.add_pack()
            self.add_settings(*ADVANCED)
        with gr.Accordion("Share and save", open=False):
            self.add_sharing()

    def warm_up(self) -> None:
        settings = self.service.settings({})
        if (pack := self.service.pack(settings.pack)).has_puzzles:
            opening = TargetSet((replace(next(iter(samples(self.service).values())), label=None),))
            self.service.runs.advance(
                [self.service.runs.open(opening, settings, pack, Priority.WARM_UP)]
            )

    def draw(self, session: ImageSession, screen: Screen) -> Drawing:
        form, snapshot = session.form, session.snapshot
        buttons = (
            f"<button {markup.action([self.tab, 'set', 'sample', name])} "
            f'aria-pressed="{str(name == form.sample).lower()}">{thumbnail}</button>'
            for name, thumbnail in self._thumbnails.items()
        )
        try:
            views = self._draw_picture(session, session.shifted(session.picture()), screen)
        except Refusal as missing:
            text = (
                "" if str(missing) == session.refusal else markup.note(str(missing), "placeholder")
            )
            views = {self.answers: text, self.puzzles: "", self.guess: "", self.progress: ""}
        return {
            **self.draw_method(METHODS[form.method]),
            **self.draw_dial(session),
            **self.draw_sharing(session, screen),
            **views,
            self.samples: markup.box("samples", buttons),
            self.notice: refusal_of(session) + self._status(session),
            self.diagram: single_view.method(form.method, snapshot, session.is_stepping),
        }

    def _draw_picture(self, session: ImageSession, picture: Picture, screen: Screen) -> Drawing:
        pack, snapshot = self.service.pack(session.form.pack), session.snapshot
        puzzles = snapshot.puzzles if snapshot else load_puzzles(pack)
        key, size = (
            (picture.file, picture.digest, session.form.pack, snapshot),
            pack.size(Family.ONE_PICTURE),
        )
        views = {
            self.answers: lambda: single_view.answers(picture.image(size), snapshot, pack.classes),
            self.puzzles: lambda: single_view.puzzles(picture, size, puzzles, snapshot),
            self.guess: lambda: single_view.guess(picture.image(size), snapshot),
            self.progress: lambda: single_view.progress(snapshot),
        }
        return {view: screen.cached(str(view.elem_id), key, draw) for view, draw in views.items()}

    def _status(self, session: ImageSession) -> str:
        if not (session.is_busy and (work := session.work)):
            return ""
        text = (
            f"Taken {work.done} of {markup.counted(work.iterations, 'step')}."
            if work.iterations
            else "Working…"
        )
        waiting = status_view.queue(self.service, [work])
        return status_view.downloading() or markup.progress(
            text + waiting, work.done or None, work.iterations or 1
        )
