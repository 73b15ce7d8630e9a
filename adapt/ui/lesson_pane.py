"""One lesson at a time: a question, a guess, a real run and an explanation."""

from collections.abc import Iterator, Mapping
from typing import Any

import gradio as gr

from adapt.errors import Refusal
from adapt.links import Link
from adapt.serving.lab import Lab
from adapt.serving.streams import Seen
from adapt.serving.visitor import Visitor
from adapt.settings import Settings, parse, schema
from adapt.teaching import lessons, running
from adapt.teaching.lessons import Lesson, Pick
from adapt.ui import inputs, lesson_view, markup, sharing
from adapt.ui.controls import EVENT, Values, label_of
from adapt.ui.watching import watch

TAB = "lesson"
# On a phone the plots lie below the controls, out of sight.
_SHOW_STATUS = """() => {
    if (innerWidth < 720) document.querySelector('#lesson-view').scrollIntoView({block: 'center'});
}"""


class LessonPane:
    def __init__(self, lab: Lab, every: Mapping[str, Lesson]) -> None:
        self.lab, self.lessons = lab, every
        # Kept in the page, so that they outlast a dropped connection.
        self.name = gr.Textbox(visible=False, elem_id="lesson-name")
        self.seed = gr.Number(0, precision=0, visible=False, elem_id="lesson-seed")
        with gr.Row(visible=False, elem_id="lesson") as self.row:
            with gr.Column(scale=1, min_width=320, elem_classes="side"):
                self.question = inputs.view(elem_id="lesson-question")
                self.guess = inputs.Radio(
                    label="Your guess", info="Choose before you run.", elem_id="lesson-guess"
                )
                self.grid = [
                    inputs.Radio(visible=False, elem_id=f"lesson-grid-{number}")
                    for number in range(lessons.MOST_CONTROLS)
                ]
                run = gr.Button("Run it", variant="primary", elem_id="lesson-run")
                with gr.Accordion("Hand in or share", open=False):
                    sharing.add_saver(lab, TAB)
                    sharing.add_link_maker({self.name, self.seed, *self.grid}, self._link)
            with gr.Column(scale=3, min_width=320):
                self.styles = inputs.choices(elem_id="lesson-styles")
                self.status = inputs.view(elem_id="lesson-status")
                self.view = inputs.view(elem_id="lesson-view")
                self.explanation = inputs.view(elem_id="lesson-explanation")
        shown = [self.status, self.view, self.explanation, *self.grid]
        self.outputs = [
            self.name,
            self.seed,
            self.row,
            self.question,
            self.guess,
            self.styles,
            *shown,
        ]
        chosen: set[Any] = {self.name, self.seed, self.guess, *self.grid}
        run.click(self._run, chosen, shown, trigger_mode="multiple", **EVENT)
        run.click(None, js=_SHOW_STATUS, **EVENT)
        self.styles.select(self._choose_class, None, self.styles, **EVENT)

    def opened(self, visitor: Visitor, name: str, link: Link | None = None) -> Values:
        lesson, numbers = lessons.find(self.lessons, name), link.pick if link else ()
        numbers, seed = numbers or (0,) * len(lesson.grid), link.settings.seed if link else 0
        pick = _pick(lesson, numbers, seed)
        pack = self.lab.pack(self._settings(lesson, pick).pack)
        self.lab.clear(visitor, TAB)
        return {
            self.name: name,
            self.seed: seed,
            self.row: gr.update(visible=True),
            self.question: lesson_view.question(lesson),
            self.guess: gr.update(choices=list(lesson.guesses), value=None),
            self.styles: self._styles(None) if lesson.shows_styles else "",
            self.status: "",
            self.view: lesson_view.before(lesson, pick, pack),
            self.explanation: "",
        } | self._controls(lesson, numbers, visible=any(numbers))

    def _controls(self, lesson: Lesson, numbers: tuple[int, ...], visible: bool) -> Values:
        """Hidden until the lesson has been run, or a link asks for an exercise."""
        updates: Values = {radio: gr.update(visible=False, value=None) for radio in self.grid}
        for radio, name, number in zip(self.grid, lesson.grid, numbers, strict=False):
            shown = [
                markup.spoken(str(value)).removeprefix("sample:") for value in lesson.grid[name]
            ]
            updates[radio] = gr.update(
                choices=[(text.replace(",", " + "), index) for index, text in enumerate(shown)],
                value=number,
                label="Pictures" if name == "data" else label_of(name),
                info="The sample to run on." if name == "data" else _meaning(name),
                visible=visible,
            )
        return updates

    def _styles(self, chosen: str | None) -> str:
        classes = self.lab.pack(Settings().pack).classes  # the samples are of this pack's classes
        return lesson_view.styles(classes, chosen if chosen and chosen in classes else classes[0])

    def _choose_class(self, event: gr.EventData) -> str:
        return self._styles(event.choice)

    def _settings(self, lesson: Lesson, pick: Pick) -> Settings:
        return self.lab.settings(next(iter(lesson.plan(pick).values()))[1])

    def _chosen(self, values: Values) -> tuple[Lesson, tuple[int, ...]]:
        lesson = lessons.find(self.lessons, values[self.name])
        return lesson, tuple(values[radio] or 0 for radio in self.grid[: len(lesson.grid)])

    def _link(self, values: Values, request: gr.Request) -> Link:
        lesson, numbers = self._chosen(values)
        settings = parse({"seed": values[self.seed]})
        return Link(
            "learn", None, settings, lesson=lesson.name, pick=numbers if any(numbers) else ()
        )

    def _run(self, values: Values, request: gr.Request) -> Iterator[Values]:
        lab, guess = self.lab, values[self.guess]
        visitor = lab.visitor(request.session_hash)
        try:
            lesson, numbers = self._chosen(values)
            if guess is None and not any(numbers):
                raise Refusal("Choose a guess first: a wrong one teaches as much as a right one.")
            pick = _pick(lesson, numbers, values[self.seed])
            pack = lab.pack(self._settings(lesson, pick).pack)
            streams = running.open_lesson(lab, lesson, pick, lab.priority(visitor))
        except Refusal as refusal:
            yield {self.status: markup.refusal(refusal)}
            return

        def draw(seen: list[Seen], has_ended: bool) -> str:
            return lesson_view.results(lesson, pack, seen)

        lab.runs.advance(lab.begin(visitor, TAB, streams))
        last: Values = {}
        for status, view in watch(lab, visitor, TAB, draw, lesson.name):
            yield (last := {self.status: status, self.view: view, self.explanation: ""})
        is_current = last and visitor.streams.get(TAB) is streams
        if not (is_current and all(stream.is_complete for stream in streams)):
            return
        try:
            results = [stream.seen().result for stream in streams]
            verdicts = [] if any(numbers) else running.verdicts(lesson, results)
            text = lesson_view.explanation(lesson, verdicts)
        except Refusal as refusal:
            text = markup.refusal(refusal)
        shown = {radio: gr.update(visible=True) for radio in self.grid[: len(lesson.grid)]}
        last[self.status] += lesson_view.outcome(lesson, guess, any(numbers))
        yield last | {self.explanation: text} | shown


def _meaning(setting: str) -> str:
    return schema()[setting]["description"].partition(" Default:")[0]


def _pick(lesson: Lesson, numbers: tuple[int, ...], seed: int) -> Pick:
    offered = [range(len(values)) for values in lesson.grid.values()]
    if len(numbers) != len(offered) or not all(map(range.__contains__, offered, numbers)):
        raise Refusal(f"The lesson {lesson.name} does not offer these settings.")
    chosen = zip(lesson.grid.items(), numbers, strict=True)
    return ({"seed": seed} if seed else {}) | {name: values[n] for (name, values), n in chosen}
