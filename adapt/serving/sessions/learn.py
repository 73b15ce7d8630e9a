"""The first screen, and the lessons."""

import math
from collections.abc import Hashable
from typing import Any

from adapt.errors import Refusal
from adapt.serving import lesson_runs
from adapt.serving.lesson_runs import Verdict
from adapt.serving.links import Link
from adapt.serving.service import Service
from adapt.serving.sessions.session import Form, Identity, Text
from adapt.serving.sessions.shown import Shown, StreamSession
from adapt.settings import Settings, parse
from adapt.teaching import lessons
from adapt.teaching.lessons import Lesson, Pick


class LearnForm(Form):
    lesson: Text = ""  # none is the first screen
    seed: int = 0
    guess: Text | None = None
    grid0: int = 0  # for each of the lesson's controls, the number of its choice
    grid1: int = 0
    has_exercise: bool = False  # its controls show once the lesson has run, or a link asks
    style: Text = ""  # the class that is shown in every style


class LearnSession(StreamSession[LearnForm]):
    ACTIONS = (*StreamSession.ACTIONS, "run")

    def __init__(self, service: Service, identity: Identity) -> None:
        super().__init__(service, identity, LearnForm())
        self.guessed: str | None = None  # before the run that is shown
        self._judged: tuple[Shown | None, list[Verdict]] = (None, [])

    @property
    def lesson(self) -> Lesson | None:
        return lessons.find(self.service.lessons, self.form.lesson) if self.form.lesson else None

    @property
    def numbers(self) -> tuple[int, ...]:
        return (self.form.grid0, self.form.grid1)[: len(self.lesson.grid) if self.lesson else 0]

    def pick(self) -> Pick:
        assert self.lesson is not None
        return self.lesson.pick(self.numbers, self.form.seed)

    def run_settings(self) -> Settings:
        """Of the lesson's first run."""
        assert self.lesson is not None
        return self.service.settings(next(iter(self.lesson.plan(self.pick()).values()))[1])

    @property
    def verdicts(self) -> list[Verdict] | None:
        """On the lesson's claims, by the runs that are shown, once those are complete."""
        shown, lesson = self.shown, self.lesson
        if not (shown and lesson and all(stream.is_complete for stream in shown.streams)):
            return None
        if self._judged[0] is not shown:
            self._judged = (
                shown,
                lesson_runs.verdicts(lesson, [seen.result for seen in shown.seen()]),
            )
        return self._judged[1]

    def inputs(self) -> Hashable:
        return self.form.lesson, self.numbers, self.form.seed

    def run(self) -> None:
        service, lesson, before = self.service, self.lesson, self.shown
        if lesson is None:
            self._play(lambda: [lesson_runs.open_first_screen(service, self.priority)], math.inf)
            return
        if self.form.guess is None and not any(self.numbers):
            raise Refusal("Choose a guess first: a wrong one teaches as much as a right one.")
        self._play(
            lambda: lesson_runs.open_lesson(service, lesson, self.pick(), self.priority), math.inf
        )
        if self.shown is not before:
            self.guessed = self.form.guess

    def open_link(self, link: Link) -> None:
        if link.lesson:
            lesson = lessons.find(self.service.lessons, link.lesson)
            lesson.pick(numbers := link.pick or (0,) * len(lesson.grid), link.settings.seed)
            self.change(lesson=lesson.name, seed=link.settings.seed, has_exercise=any(numbers))
            self.change(**{f"grid{place}": number for place, number in enumerate(numbers)})

    def _choose(self, name: str, value: Any) -> None:
        if name == "lesson":
            self.change(
                **dict(LearnForm(name=self.form.name, answer=self.form.answer)) | {name: value}
            )
            self._show(None)
        elif name != "guess" or (self.lesson and value in self.lesson.guesses):
            self.change(**{name: value})

    def _check(self) -> None:
        if self.lesson:
            self.run_settings()

    def _link_to_form(self) -> Link:
        if self.lesson is None:
            return Link("learn", None, Settings())
        pick = self.numbers if any(self.numbers) else ()
        return Link(
            "learn", None, parse({"seed": self.form.seed}), lesson=self.lesson.name, pick=pick
        )

    def _refresh(self) -> None:
        super()._refresh()
        if self.shown and self.shown.has_ended and not self.form.has_exercise:
            self.change(has_exercise=True)
