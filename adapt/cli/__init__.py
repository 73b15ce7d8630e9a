"""The command line."""

# PyTorch takes seconds to import, and a refusal should not wait.
__lazy_modules__ = ["adapt.cli.bench", "adapt.cli.doctor", "adapt.methods"]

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

from adapt.cli import flags, publish, running, teaching, training
from adapt.cli.bench import add_commands
from adapt.cli.doctor import report
from adapt.errors import Refusal
from adapt.methods import METHODS
from adapt.publishing.space import PACK, PASSWORD
from adapt.report.terminal import printable
from adapt.settings import MACHINE, items


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message[0].upper()}{message[1:]} (see {self.prog} --help).")


def _program() -> str:
    return "shift-lab" if Path(sys.argv[0]).stem == "shift-lab" else "python -m adapt"


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(_program(), description="See domain shift, and adapt to it.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="adapt to an image, a folder or a zip")
    running.add_run_arguments(run)
    running.add_race_arguments(
        commands.add_parser("race", help="several methods, or saved runs, on one plot")
    )

    serve = commands.add_parser("serve", help="start the page")
    serve.add_argument("--host", help="Default: GRADIO_SERVER_NAME, or 127.0.0.1.")
    serve.add_argument("--port", type=int, help="Default: GRADIO_SERVER_PORT, or 7860.")
    serve.add_argument(
        "--pack", action="append", default=[], help="A further pack to offer; may be repeated."
    )
    serve.add_argument(
        "--model", action="append", default=[], help="A timm model to offer; may be repeated."
    )
    flags.add_settings(serve, MACHINE)
    serve.set_defaults(command=_serve)

    training.add_train_arguments(commands.add_parser("train", help="make a pack from your classes"))
    training.add_export_arguments(
        commands.add_parser("export", help="a saved state as plain models")
    )

    teaching.add_lesson_commands(
        commands.add_parser("lessons", help="check or prepare the lessons")
    )
    teaching.add_mark_arguments(commands.add_parser("mark", help="a folder of saved runs as a CSV"))
    publish.add_commands(commands.add_parser("publish", help="a pack or the Space, to the Hub"))

    check = commands.add_parser("doctor", help="check this machine, for a report")
    flags.add_settings(check, ("device",))
    check.set_defaults(command=lambda given: report(flags.settings_of(given).device))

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
    machine, password = flags.settings_of(options, MACHINE), os.environ.get(PASSWORD)
    serve(packs, machine, options.host, options.port, password, options.model)
