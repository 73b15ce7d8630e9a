"""The first screen, with one button and real adaptation to the doodles, and the lessons."""

import gradio as gr

from adapt.serving import lesson_runs
from adapt.serving.scheduler import Priority
from adapt.serving.service import Service
from adapt.serving.sessions.learn import LearnSession
from adapt.settings import Settings, schema
from adapt.teaching import lessons
from adapt.teaching.lessons import Lesson
from adapt.ui import first_screen_view, inputs, lesson_view, markup, status_view
from adapt.ui.controls import Controls, label_of, refusal_of
from adapt.ui.wire import Drawing, Screen


class LearnTab(Controls):
    def __init__(self, service: Service) -> None:
        super().__init__(service, "learn")
        # The samples' classes, whatever else is offered.
        self._classes = service.pack(Settings().pack).classes
        self._doodles = first_screen_view.doodles(self._classes)
        self.menu = inputs.view(self._menu(""), elem_id="lesson-menu")
        with gr.Column(elem_classes="side", elem_id="learn-start") as self.start:
            with gr.Row(elem_id="pitch"):
                inputs.view(first_screen_view.SENTENCE)
                self.add_button("Watch it adapt", "run", True, size="lg", scale=0, min_width=220)
            self.first_status, self.first_view = self.view("status"), self.view("view")
        with gr.Row(visible=False, elem_id="lesson") as self.row:
            with gr.Column(scale=1, min_width=320, elem_classes="side"):
                self._add_controls()
            with gr.Column(scale=3, min_width=320):
                self.styles, self.status, self.runs, self.explanation = (
                    inputs.view(elem_id=f"lesson-{name}")
                    for name in ("styles", "status", "view", "explanation")
                )

    def _add_controls(self) -> None:
        self.question = inputs.view(elem_id="lesson-question")
        self.fields["guess"] = gr.Radio(
            label="Your guess", info="Choose before you run.", elem_id="lesson-guess"
        )
        for number in range(lessons.MOST_CONTROLS):
            radio = gr.Radio(visible=False, elem_id=f"lesson-grid-{number}")
            self.fields[f"grid{number}"] = radio
        self.add_button("Run it", "run", True, elem_id="lesson-run", reveals="lesson-view")
        with gr.Accordion("Hand in or share", open=False):
            self.add_sharing()

    def warm_up(self) -> None:
        """Loads the models and takes the frozen answers, in steps that a click soon interrupts."""
        first_screen = lesson_runs.open_first_screen(
            self.service, Priority.WARM_UP, method="average"
        )
        self.service.runs.advance([first_screen])

    def draw(self, session: LearnSession, screen: Screen) -> Drawing:
        lesson, status = session.lesson, status_view.status(self.service, session.shown)
        drawing: Drawing = {
            self.menu: self._menu(session.form.lesson),
            self.start: {"visible": lesson is None},
            self.row: {"visible": lesson is not None},
        }
        if lesson:
            return drawing | self._draw_lesson(session, lesson, screen, status)
        runs = status_view.runs(session.shown, screen, self.tab, first_screen_view.run, self.tab)
        status = refusal_of(session) + status
        return drawing | {self.first_status: status, self.first_view: runs or self._doodles}

    def _draw_lesson(
        self, session: LearnSession, lesson: Lesson, screen: Screen, status: str
    ) -> Drawing:
        form, shown, pack = (
            session.form,
            session.shown,
            self.service.pack(session.run_settings().pack),
        )
        runs = status_view.runs(
            shown,
            screen,
            self.tab,
            lambda seen, _: lesson_view.results(lesson, pack, seen),
            lesson.name,
        ) or screen.cached(
            "before", session.inputs(), lambda: lesson_view.before(lesson, session.pick(), pack)
        )
        outcome = explanation = ""
        if (verdicts := session.verdicts) is not None and shown:
            is_exercise = bool(shown.link.pick)
            outcome = lesson_view.outcome(lesson, session.guessed, is_exercise, verdicts)
            explanation = lesson_view.explanation(lesson, verdicts, is_exercise)
        style = form.style if form.style in self._classes else self._classes[0]
        styles = screen.cached("styles", style, lambda: lesson_view.styles(self._classes, style))
        return {
            **self.draw_sharing(session, screen),
            **self._draw_grid(lesson, form.has_exercise),
            self.fields["guess"]: {"choices": [(guess, guess) for guess in lesson.guesses]},
            self.question: lesson_view.question(lesson),
            self.styles: styles if lesson.shows_styles else "",
            self.status: refusal_of(session)
            + status_view.staleness(session, "Run it")
            + status
            + outcome,
            self.runs: runs,
            self.explanation: explanation,
        }

    def _draw_grid(self, lesson: Lesson, is_visible: bool) -> Drawing:
        radios = [self.fields[f"grid{number}"] for number in range(lessons.MOST_CONTROLS)]
        drawing: Drawing = {radio: {"visible": False} for radio in radios}
        for radio, (name, values) in zip(radios, lesson.grid.items(), strict=False):
            texts = (markup.spoken(str(value)).removeprefix("sample:") for value in values)
            meaning = "The sample to run on." if name == "data" else schema()[name]["description"]
            drawing[radio] = {
                "choices": [(text.replace(",", " + "), index) for index, text in enumerate(texts)],
                "label": "Pictures" if name == "data" else label_of(name),
                "info": meaning.partition(" Default:")[0],
                "visible": is_visible,
            }
        return drawing

    def _menu(self, chosen: str) -> str:
        numbered = enumerate(self.service.lessons.values(), 1)
        titles = {"": "Start"} | {lesson.name: f"{n}. {lesson.title}" for n, lesson in numbered}
        buttons = (
            markup.button(title, [self.tab, "set", "lesson", name], is_pressed=name == chosen)
            for name, title in titles.items()
        )
        return f'<nav class="pills" aria-label="Lessons">{"".join(buttons)}</nav>'
