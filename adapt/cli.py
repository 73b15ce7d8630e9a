"""The command line."""

# PyTorch and matplotlib take seconds to import, and a refusal should not wait.
__lazy_modules__ = ["adapt", "adapt.experiments.commands", "adapt.methods", "adapt.run"]

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import huggingface_hub.constants
from PIL import Image
from tqdm import tqdm

from adapt import api, doctor, export, flags, plots, race
from adapt.data.outputs import RACE
from adapt.errors import Refusal
from adapt.experiments.commands import add_commands
from adapt.files import write_whole
from adapt.methods import METHODS
from adapt.publishing import commands as publishing
from adapt.publishing.space import PACK, PASSWORD
from adapt.result import Result, read_saved_run
from adapt.run import Run
from adapt.settings import Settings, items, schema
from adapt.teaching import commands as teaching
from adapt.terminal import printable, summary
from adapt.training import command as training


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message[0].upper()}{message[1:]} (see {self.prog} --help).")


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser("python -m adapt", description="See domain shift, and adapt to it.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="adapt to an image, a folder or a zip")
    run.add_argument("path", help="an image, a folder, a zip, sample:doodle or pacs:cartoon")
    run.add_argument("--json", action="store_true", help="Print the run as one JSON object.")
    run.add_argument("--out", type=Path, help="Write predictions, the run and figures here.")
    flags.add_settings(run)
    run.set_defaults(command=_run)

    race = commands.add_parser("race", help="several methods, or saved runs, on one plot")
    race.add_argument("paths", nargs="+", metavar="PATH", help="as for run, or saved runs (.json)")
    race.add_argument("--methods", type=items, default="average,norm,tent,tepla,tepla-plus")
    race.add_argument("--out", type=Path, help="Write the plot here, as race.png.")
    flags.add_settings(race, schema().keys() - {"method"})
    race.set_defaults(command=_race)

    serve = commands.add_parser("serve", help="start the page")
    serve.add_argument("--host", help="Default: GRADIO_SERVER_NAME, or 127.0.0.1.")
    serve.add_argument("--port", type=int, help="Default: GRADIO_SERVER_PORT, or 7860.")
    serve.add_argument(
        "--pack", action="append", default=[], help="A further pack to offer; may be repeated."
    )
    flags.add_settings(serve, flags.MACHINE)
    serve.set_defaults(command=_serve)

    training.add_arguments(commands.add_parser("train", help="make a pack from your own classes"))

    teaching.add_lesson_commands(
        commands.add_parser("lessons", help="check or prepare the lessons")
    )
    teaching.add_mark_arguments(commands.add_parser("mark", help="a folder of saved runs as a CSV"))
    publishing.add_commands(commands.add_parser("publish", help="a pack or the Space, to the Hub"))

    check = commands.add_parser("doctor", help="check this machine, for a report")
    flags.add_settings(check, ("device",))
    check.set_defaults(command=lambda given: doctor.report(flags.settings_of(given).device))

    benchmarks = commands.add_parser("bench", help="measure accuracy and speed")
    # These two need PyTorch, whose import would hold up every refusal.
    if "bench" in arguments[:1]:
        add_commands(benchmarks)
    elif "run" in arguments[:1] and {"-h", "--help"} & {*arguments}:
        run.epilog = f"methods: {', '.join(METHODS)}"
    return parser


def _configure_process() -> None:
    """Only a program may do this: as a library, we leave other people's processes alone."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    Image.MAX_IMAGE_PIXELS = None  # limits.MEGAPIXELS decides instead
    warnings.filterwarnings("ignore", category=UserWarning, module="PIL")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")


def main(arguments: Sequence[str] | None = None) -> int:
    _configure_process()
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        options = _parser(arguments).parse_args(arguments)
        status = options.command(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # its reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Refusal as refusal:
        print(printable(str(refusal)), file=sys.stderr)
        return 2
    except OSError as error:
        cause = f"Cannot use {error.filename}: {error.strerror}." if error.filename else error
        print(cause, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _serve(options: argparse.Namespace) -> None:
    from adapt.ui.page import serve  # nothing else may need Gradio

    packs = options.pack or items(os.environ.get(PACK, ""))
    machine, password = (
        flags.settings_of(options, flags.MACHINE),
        os.environ.get(PASSWORD),
    )
    serve(packs, machine, options.host, options.port, password)


def _start(path: str, settings: Settings, out: Path | None) -> Run:
    run = api.start(path, **settings.changes())
    if out:
        out.mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be
    return run


def _finish(run: Run) -> Result:
    # The bar waits a moment, so that a quick refusal stays the only line.
    with tqdm(desc=run.plan.method.name, total=len(run.pictures), unit="picture", delay=1) as bar:
        for step in run:
            bar.update(len(step.pictures))
    return run.result()


def _race(options: argparse.Namespace) -> None:
    if all(path.lower().endswith(".json") for path in options.paths):
        saved = [read_saved_run(Path(path).read_bytes()) for path in options.paths]
        results = [run for each in saved for run in race.in_a_race(each.runs()).values()]
    elif len(options.paths) == 1:
        entrants = race.entrants(flags.settings_of(options), options.methods)
        results = [
            _finish(_start(options.paths[0], settings, options.out)) for settings in entrants
        ]
    else:
        raise Refusal("Give one set of pictures, or several saved runs.")
    if not all(race.share_a_stream(results[0], other) for other in results):
        raise Refusal("These runs did not meet the same pictures in the same order.")
    named = race.named(results)
    if options.out:
        write_whole(options.out / RACE, plots.render(race.figure(named), dpi=200))
    for name, result in named.items():
        score = "no labels" if result.accuracy is None else f"{result.accuracy:.1%}"
        print(printable(f"{name}: {score}, {result.seconds:.1f} s"))


def _run(options: argparse.Namespace) -> int:
    run = _start(options.path, flags.settings_of(options), options.out)
    try:
        result, status = _finish(run), 0
    except KeyboardInterrupt:
        if not run.steps:
            raise
        result, status = run.result(), 130
    try:
        if options.out:  # before printing, which can fail
            export.save(result, options.out)
    finally:
        print(result.model_dump_json(ensure_ascii=True) if options.json else summary(result))
    return status
