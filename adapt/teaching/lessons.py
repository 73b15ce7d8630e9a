"""A lesson is a TOML file: a question, guesses, runs, claims and an explanation."""

import itertools
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from adapt import methods
from adapt.data import catalogue
from adapt.errors import Refusal, validating
from adapt.paths import ASSETS
from adapt.report import race
from adapt.settings import Settings, parse
from adapt.teaching.measures import check_name

MOST_CONTROLS, MOST_CHOICES = 2, 16
# The one button of the first screen. It draws no gradient norms.
FIRST_SCREEN = {
    "data": "sample:doodle",
    "pack": Settings().pack,
    "method": "tepla-plus",
    "batch_size": 16,
    "skip_unused_gradients": True,
}

Value = str | int | float | bool
Pick = Mapping[str, Value]  # a value for each control of a lesson, and perhaps a seed


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Claim(_Strict):
    text: str
    of: tuple[str, str]  # a run, and a measure of it
    minus: tuple[str, str] | None = None
    at_least: float | None = None
    at_most: float | None = None


class View(_Strict):
    show: Literal[
        "race",
        "matrix",
        "outcomes",
        "puzzles",
        "practice",
        "accuracy",
        "source_accuracy",
        "gradient_norms",
        "map",
    ]
    runs: tuple[str, ...] = ()  # all, if empty
    source: str | None = None  # race this source's own accuracy
    caption: str = ""


class Lesson(_Strict):
    name: str
    title: str
    question: str
    guesses: Annotated[tuple[str, ...], Field(min_length=2)]
    answer: str
    explanation: str
    exercise: str = ""
    shows_styles: bool = False
    settings: dict[str, Any]  # of every run; `data` names the pictures
    runs: Annotated[dict[str, dict[str, Any]], Field(min_length=1, max_length=race.MOST)]
    grid: Annotated[dict[str, tuple[Value, ...]], Field(max_length=MOST_CONTROLS)] = {}
    views: tuple[View, ...] = (View(show="race"),)
    claims: Annotated[tuple[Claim, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.answer not in self.guesses:
            raise ValueError("its answer is not one of its guesses")
        if not 0 < len(self.picks()) <= MOST_CHOICES:
            raise ValueError(f"its grid must have from 1 to {MOST_CHOICES} combinations")
        measured = [side for claim in self.claims for side in (claim.of, claim.minus) if side]
        named = {run for run, _ in measured} | {run for view in self.views for run in view.runs}
        if unknown := named - {*self.runs}:
            raise ValueError(f"it has no run '{min(unknown)}'")
        if any(claim.at_least is None and claim.at_most is None for claim in self.claims):
            raise ValueError("a claim has neither at_least nor at_most")
        try:
            for _, measure in measured:
                check_name(measure)
            for data, values in (run for pick in self.picks() for run in self.plan(pick).values()):
                if data not in catalogue.NAMES or not {"method", "pack"} <= {*values}:
                    raise ValueError("every run needs a method, a pack, and a sample as its data")
                methods.find(parse(values).method or "")
        except Refusal as refusal:
            raise ValueError(str(refusal).rstrip(".")) from None
        return self

    def picks(self) -> list[Pick]:
        """The first is the lesson itself, of which its claims are made."""
        combinations = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, values, strict=True)) for values in combinations]

    def pick(self, numbers: tuple[int, ...], seed: int) -> Pick:
        """From the number of each control's choice."""
        offered = [range(len(values)) for values in self.grid.values()]
        if len(numbers) != len(offered) or not all(map(range.__contains__, offered, numbers)):
            raise Refusal(f"The lesson {self.name} does not offer these settings.")
        chosen = zip(self.grid.items(), numbers, strict=True)
        return ({"seed": seed} if seed else {}) | {name: values[n] for (name, values), n in chosen}

    def plan(self, pick: Pick) -> dict[str, tuple[str, dict[str, Any]]]:
        """Each run's data and settings. What a run sets for itself, no control changes."""
        merged = {name: {**self.settings, **pick, **own} for name, own in self.runs.items()}
        return {name: (values.pop("data", ""), values) for name, values in merged.items()}


def read_lessons() -> dict[str, Lesson]:
    """The bundled ones and those in SHIFT_LAB_LESSONS, in the order of their files' names."""
    folders = [ASSETS / "lessons", *map(Path, filter(None, [os.environ.get("SHIFT_LAB_LESSONS")]))]
    files = {f.stem: f for each in folders for f in each.iterdir() if f.suffix.lower() == ".toml"}
    return {name: _read(files[name]) for name in sorted(files) if not name.startswith(".")}


def find(lessons: Mapping[str, Lesson], name: str) -> Lesson:
    if name not in lessons:
        raise Refusal(f"There is no lesson '{name}': choose from {', '.join(lessons)}.")
    return lessons[name]


def _read(file: Path) -> Lesson:
    try:
        fields = tomllib.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise Refusal(f"The lesson {file.name} is not TOML in UTF-8: {error}.") from None
    with validating(f"the lesson {file.name}"):
        return Lesson.model_validate(fields | {"name": file.stem})
