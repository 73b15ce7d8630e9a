"""`python -m adapt lessons ...` and `python -m adapt mark ...`"""

# These need PyTorch, whose import would hold up every refusal.
__lazy_modules__ = [
    "adapt.serving",
    "adapt.serving.service",
    "adapt.teaching",
    "adapt.teaching.lessons",
]

import argparse
import time
from pathlib import Path

from adapt.cli import flags
from adapt.errors import Refusal
from adapt.evaluation.result import csv_text
from adapt.files import write_whole
from adapt.models.pack import bundled_packs, open_pack
from adapt.report.terminal import printable
from adapt.serving import lesson_runs
from adapt.serving.service import Service
from adapt.settings import MACHINE
from adapt.teaching import marking
from adapt.teaching.lessons import Lesson, find, read_lessons


def add_lesson_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="ACTION")
    check = commands.add_parser("check", help="test the lessons' claims on several seeds")
    check.add_argument("--seeds", type=int, default=5, help="How many, from 0. Default: 5.")
    prepare = commands.add_parser("prepare", help="compute every exercise before class")
    for sub, command in ((check, _check), (prepare, _prepare)):
        sub.add_argument("names", nargs="*", metavar="LESSON", help="Default: all.")
        _add_machine(sub)
        sub.set_defaults(command=command)


def add_mark_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="holds the saved runs, at any depth")
    parser.add_argument("--out", type=Path, default="marks.csv", help="Default: marks.csv.")
    parser.add_argument("--check", action="store_true", help="Run those on samples again.")
    _add_machine(parser)
    parser.set_defaults(command=_mark)


def _add_machine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pack", action="append", default=[], help="A further pack, as for serve.")
    flags.add_settings(parser, MACHINE)


def _chosen(options: argparse.Namespace) -> tuple[Service, list[Lesson]]:
    every = read_lessons()
    chosen = [find(every, name) for name in options.names or every]
    return Service(options.pack, flags.settings_of(options, MACHINE)), chosen


def _check(options: argparse.Namespace) -> int:

    if options.seeds < 1:
        raise Refusal("Check at least one seed.")
    (service, lessons), failed = _chosen(options), 0
    for lesson in lessons:
        by_seed = []
        for seed in range(options.seeds):
            streams = lesson_runs.open_lesson(service, lesson, {**lesson.picks()[0], "seed": seed})
            by_seed.append(lesson_runs.verdicts(lesson, lesson_runs.finish(service, streams)))
        print(printable(f"{lesson.name}: {lesson.title}"))
        for verdicts in zip(*by_seed, strict=True):
            failed += (fails := not all(verdict.holds for verdict in verdicts))
            figures = "; ".join(v.figures + " (no)" * (not v.holds) for v in verdicts)
            line = f"  {'FAILS' if fails else 'holds'}: {verdicts[0].text} {figures}"
            print(printable(line), flush=True)
    return 1 if failed else 0


def _prepare(options: argparse.Namespace) -> None:

    service, lessons = _chosen(options)
    if not options.names:
        lesson_runs.finish(service, [lesson_runs.open_first_screen(service)])
        print("The first screen is ready.", flush=True)
    for lesson in lessons:
        for pick in lesson.picks():
            started = time.perf_counter()
            lesson_runs.finish(service, lesson_runs.open_lesson(service, lesson, pick))
            chosen = "".join(f", {name} {value}" for name, value in pick.items())
            print(
                printable(f"{lesson.name}{chosen}: {time.perf_counter() - started:.0f} s"),
                flush=True,
            )
    print(f"A server with the same options will replay these from {service.runs.replays.folder}.")


def _mark(options: argparse.Namespace) -> None:

    if options.out.exists():
        raise Refusal(f"{options.out} exists and may hold your marks: choose another --out.")
    packs = {pack.name: pack for pack in map(open_pack, [*options.pack, *bundled_packs()])}
    machine = flags.settings_of(options, MACHINE)
    table = marking.rows(options.folder, marking.Checker(packs, machine) if options.check else None)
    write_whole(options.out, csv_text(table).encode("utf-8-sig", "replace"))
    doubtful = sum(row["check"].startswith(("unreadable", "DIFFERS")) for row in table)
    unchecked = sum(row["check"].startswith("not checked") for row in table)
    said = f"Wrote {options.out}. Runs: {len(table)}; doubtful in the column check: {doubtful}"
    print(printable(said + f"; could not be checked: {unchecked}" * bool(unchecked) + "."))
