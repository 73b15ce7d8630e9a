"""Lessons on a service, and whether their claims hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adapt.data import catalogue
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.evaluation.result import Result
from adapt.methods import find
from adapt.models.model_set import ModelSet
from adapt.serving.scheduler import Priority
from adapt.serving.service import Service
from adapt.serving.streams import Stream
from adapt.settings import Settings
from adapt.teaching.lessons import FIRST_SCREEN, Claim, Lesson, Pick
from adapt.teaching.measures import measure


@dataclass(frozen=True)
class Verdict:
    text: str
    figures: str
    holds: bool


def _run(
    service: Service, data: str, values: Mapping[str, Any]
) -> tuple[TargetSet, Settings, ModelSet]:
    settings = find(values["method"]).applicable(service.settings(values))
    pack = service.pack(settings.pack)
    return catalogue.named_target(data, pack.classes), settings, pack


def open_first_screen(
    service: Service, priority: Priority = Priority.STREAM, **more: Any
) -> Stream:
    values = FIRST_SCREEN | more
    return service.runs.open(*_run(service, str(values.pop("data")), values), priority)


def open_lesson(
    service: Service, lesson: Lesson, pick: Pick, priority: Priority = Priority.STREAM
) -> list[Stream]:
    return service.runs.open_all(
        [_run(service, *run) for run in lesson.plan(pick).values()], priority
    )


def finish(service: Service, streams: list[Stream]) -> list[Result]:
    live = [stream for stream in streams if not stream.work.is_replay]
    try:
        service.runs.advance(live)
        service.runs.wait(live)
    finally:
        service.runs.stop(live)
    for stream in streams:
        if stream.refusal:
            raise stream.refusal
    return [stream.seen(stream.work.done).result for stream in streams]


def verdicts(lesson: Lesson, results: list[Result]) -> list[Verdict]:
    runs = dict(zip(lesson.runs, results, strict=True))
    return [_verdict(claim, runs) for claim in lesson.claims]


def _verdict(claim: Claim, runs: Mapping[str, Result]) -> Verdict:
    try:
        sides = [measure(runs[side[0]], side[1]) for side in (claim.of, claim.minus) if side]
    except Refusal:  # an exercise may leave out the source that a claim is about
        return Verdict(claim.text, "nothing to measure it by", False)
    value = round(sides[0] - sum(sides[1:]), 9)
    is_low = claim.at_least is not None and value < claim.at_least
    is_high = claim.at_most is not None and value > claim.at_most
    figures = " against ".join(f"{side:.0%}" for side in sides)
    return Verdict(claim.text, figures, not (is_low or is_high))
