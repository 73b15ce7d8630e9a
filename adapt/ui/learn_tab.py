"""The first screen: one button, and real adaptation to the doodles."""

from collections.abc import Iterator
from html import escape
from typing import Any

import gradio as gr

from adapt import plots
from adapt.data import catalogue
from adapt.data.target import TargetSet
from adapt.result import Result
from adapt.run import Run
from adapt.settings import Settings
from adapt.ui import inputs, markup, stream_view
from adapt.ui.controls import EVENT
from adapt.ui.lab import Lab, Stream
from adapt.ui.scheduler import Priority
from adapt.ui.watching import watch

TAB = "learn"
_PACK = Settings().pack  # the doodles are of its classes, whatever else the operator offers
_BATCH = 16
_SENTENCE = (
    "This computer learned seven things from photos, paintings, cartoons and sketches: "
    "watch it get better at these doodles without being told a single answer."
)


class LearnTab:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        with gr.Row(elem_id="pitch"):
            inputs.view(f'<p class="sentence">{_SENTENCE}</p>')
            button = gr.Button(
                "Watch it adapt", variant="primary", size="lg", scale=0, min_width=220
            )
        status = inputs.view(elem_id="learn-status")
        self.view = inputs.choices(self._doodles_by_class(), elem_id="learn-view")
        button.click(self._run, None, [status, self.view], **EVENT)

    def warm_up(self) -> None:
        """Loads the models and takes the frozen answers, in steps that a click soon interrupts."""
        frozen = self._settings(method="average", batch_size=_BATCH // 2)
        stream = Stream(self._doodles(), frozen, self.lab.pack(_PACK), Priority.WARM_UP)
        self.lab.scheduler.allow(stream)

    def _doodles(self) -> TargetSet:
        return catalogue.named_target("sample:doodle", self.lab.pack(_PACK).classes)

    def _settings(self, **more: Any) -> Settings:
        shown = {"pack": _PACK, "batch_size": _BATCH, "skip_unused_gradients": True}  # none drawn
        return self.lab.settings(shown | more)

    def _doodles_by_class(self) -> str:
        columns = []
        for name in self.lab.pack(_PACK).classes:
            some = [picture for picture in self._doodles().pictures if picture.label == name][:3]
            images = "".join(markup.thumbnail(p, 128, f"A doodle of a {name}") for p in some)
            columns.append(f"<div><h3>{escape(name)}</h3>{images}</div>")
        return markup.box("doodles", columns)

    def _run(self, request: gr.Request) -> Iterator[tuple[str, Any]]:
        visitor = self.lab.visitor(request.session_hash)
        stream = Stream(self._doodles(), self._settings(), self.lab.pack(_PACK))
        self.lab.begin(visitor, TAB, stream)
        self.lab.scheduler.allow(stream)
        yield from watch(self.lab, visitor, TAB, _draw)


def _draw(result: Result, run: Run, has_ended: bool) -> str:
    plot = stream_view.plotted(result, stream_view.figures(result, {"accuracy": plots.accuracy}))
    left = markup.box("half", [stream_view.headline(result), *plot])
    if not has_ended:
        latest = stream_view.pairs([run.steps[len(result.steps) - 1]])
        right = [
            stream_view.gallery(
                "Its latest answers; a crossed-out one is what it said before", latest
            )
        ]
        return markup.box("halves", [left, markup.box("half", right)])
    fixed = [pair for pair in stream_view.pairs(run.steps) if pair[1].is_fixed]
    broken = sum(prediction.is_broken for prediction in result.predictions)
    title = f"It spoiled {markup.counted(broken, 'answer')} and fixed {len(fixed)}, such as these"
    invitation = """<div class="invitation"><b>Now try your own.</b>
        <button class="pick" data-choice="draw">Draw something</button>
        <button class="pick" data-choice="upload">Upload a picture</button>
        <button class="pick" data-choice="folder">Upload a folder</button></div>"""
    right = [stream_view.gallery(title, fixed[:12]), invitation]
    return markup.box("halves", [left, markup.box("half", right)])
