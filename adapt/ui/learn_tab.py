"""The first screen, with one button and real adaptation to the doodles, and the lessons."""

from collections.abc import Iterator
from html import escape
from typing import Any

import gradio as gr

from adapt import plots
from adapt.data import catalogue
from adapt.errors import Refusal
from adapt.links import Link
from adapt.serving.lab import Lab
from adapt.serving.scheduler import Priority
from adapt.serving.streams import Seen
from adapt.serving.visitor import Visitor
from adapt.serving.zero_gpu import ON_THE_CPU
from adapt.settings import Settings
from adapt.teaching import lessons, running
from adapt.ui import inputs, lesson_pane, markup, stream_view
from adapt.ui.controls import EVENT, Values
from adapt.ui.watching import watch

TAB = "learn"
_PACK = Settings().pack  # the doodles are of its classes, whatever else the operator offers
_SENTENCE = (
    "This computer learned seven things from photos, paintings, cartoons and sketches: "
    "watch it get better at these doodles without being told a single answer."
)


class LearnTab:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.lessons = lab, lessons.read_lessons()
        self.menu = inputs.choices(self._menu(None), elem_id="lesson-menu")
        with gr.Column(elem_classes="side") as self.start:
            with gr.Row(elem_id="pitch"):
                inputs.view(f'<p class="sentence">{_SENTENCE}</p>')
                button = gr.Button(
                    "Watch it adapt", variant="primary", size="lg", scale=0, min_width=220
                )
            status = inputs.view(elem_id="learn-status")
            self.view = inputs.choices(self._doodles_by_class(), elem_id="learn-view")
        self.pane = lesson_pane.LessonPane(lab, self.lessons)
        self.outputs = [self.menu, self.start, *self.pane.outputs]
        button.click(self._run, None, [status, self.view], **EVENT)
        self.menu.select(self._choose, None, self.outputs, **EVENT)

    def warm_up(self) -> None:
        """Loads the models and takes the frozen answers, in steps that a click soon interrupts."""
        self.lab.runs.advance(
            [running.open_first_screen(self.lab, Priority.WARM_UP, method="average")]
        )

    def opened(self, visitor: Visitor, name: str | None, link: Link | None = None) -> Values:
        if name:
            pane = self.pane.opened(visitor, name, link)
        else:
            self.lab.clear(visitor, lesson_pane.TAB)
            pane = {self.pane.row: gr.update(visible=False)}
        return pane | {self.menu: self._menu(name), self.start: gr.update(visible=not name)}

    def _choose(self, request: gr.Request, event: gr.EventData) -> Values:
        try:
            return self.opened(self.lab.visitor(request.session_hash), str(event.choice))
        except Refusal as refusal:
            return {self.menu: self._menu(None) + markup.refusal(refusal)}

    def _menu(self, chosen: str | None) -> str:
        titles = {"": "Start"}
        titles |= {
            name: f"{n}. {self.lessons[name].title}" for n, name in enumerate(self.lessons, 1)
        }
        buttons = (
            f'<button class="pick" data-choice="{escape(name)}" '
            f'aria-pressed="{str(name == (chosen or "")).lower()}">{escape(title)}</button>'
            for name, title in titles.items()
        )
        return f'<nav class="pills" aria-label="Lessons">{"".join(buttons)}</nav>'

    def _doodles_by_class(self) -> str:
        columns, classes = [], self.lab.pack(_PACK).classes
        doodles = catalogue.named_target("sample:doodle", classes).pictures
        for name in classes:
            some = [picture for picture in doodles if picture.label == name][:3]
            images = "".join(markup.thumbnail(p, 128, f"A doodle of a {name}") for p in some)
            columns.append(f"<div><h3>{escape(name)}</h3>{images}</div>")
        return markup.box("doodles", columns)

    def _run(self, request: gr.Request) -> Iterator[tuple[str, Any]]:
        lab = self.lab
        visitor = lab.visitor(request.session_hash)
        try:
            stream = running.open_first_screen(lab, lab.priority(visitor))
        except Refusal as refusal:
            yield markup.refusal(refusal), gr.skip()
            return
        lab.runs.advance(lab.begin(visitor, TAB, [stream]))
        yield from watch(lab, visitor, TAB, _draw, TAB)


def _draw(seen: list[Seen], has_ended: bool) -> str:
    result, steps = seen[0].result, seen[0].steps
    plot = stream_view.plotted(result, stream_view.figures(result, {"accuracy": plots.accuracy}))
    left = markup.box(
        "half",
        [
            stream_view.headline(result),
            *plot,
            *(markup.note(n, "warning") for n in result.warnings if n == ON_THE_CPU),
        ],
    )
    if not has_ended:
        latest = stream_view.pairs(steps[-1:])
        right = [
            stream_view.gallery(
                "Its latest answers; a crossed-out one is what it said before", latest
            )
        ]
        return markup.box("halves", [left, markup.box("half", right)])
    fixed = [pair for pair in stream_view.pairs(steps) if pair[1].is_fixed]
    broken = sum(prediction.is_broken for prediction in result.predictions)
    title = f"It spoiled {markup.counted(broken, 'answer')} and fixed {len(fixed)}, such as these"
    invitation = """<div class="invitation"><b>Now try your own.</b>
        <button class="pick" data-choice="draw">Draw something</button>
        <button class="pick" data-choice="upload">Upload a picture</button>
        <button class="pick" data-choice="folder">Upload a folder</button></div>"""
    right = [stream_view.gallery(title, fixed[:12]), invitation]
    return markup.box("halves", [left, markup.box("half", right)])
