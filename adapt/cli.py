"""The command line."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from adapt import api, flags
from adapt.errors import Refusal
from adapt.result import Result

_LISTED = 20  # predictions or skipped files, in the terminal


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

    serve = commands.add_parser("serve", help="start the page")
    serve.add_argument("--host", help="Default: GRADIO_SERVER_NAME, or 127.0.0.1.")
    serve.add_argument("--port", type=int, help="Default: GRADIO_SERVER_PORT, or 7860.")
    serve.add_argument(
        "--pack", action="append", default=[], help="A further pack to offer; may be repeated."
    )
    flags.add_settings(serve, flags.MACHINE)
    serve.set_defaults(command=_serve)

    benchmarks = commands.add_parser("bench", help="measure accuracy and speed")
    # These two need PyTorch, whose import would hold up every refusal.
    if "bench" in arguments[:1]:
        from adapt.experiments.commands import add_commands

        add_commands(benchmarks)
    elif "run" in arguments[:1] and {"-h", "--help"} & {*arguments}:
        from adapt.methods import METHODS

        run.epilog = f"methods: {', '.join(METHODS)}"
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        options = _parser(arguments).parse_args(arguments)
        options.command(options)
    except Refusal as refusal:
        print(_printable(str(refusal)), file=sys.stderr)
        return 2
    except OSError as error:
        cause = f"Cannot use {error.filename}: {error.strerror}." if error.filename else error
        print(cause, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _serve(options: argparse.Namespace) -> None:
    from adapt.ui.page import serve  # nothing else may need Gradio

    serve(options.pack, flags.settings_of(options, flags.MACHINE), options.host, options.port)


def _run(options: argparse.Namespace) -> None:
    run = api.start(options.path, **flags.settings_of(options).changes())
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be
    # The bar waits a moment, so that a quick refusal stays the only line.
    with tqdm(desc=run.plan.method.name, total=len(run.pictures), unit="picture", delay=1) as bar:
        for step in run:
            bar.update(len(step.pictures))
    result = run.finish()
    print(result.model_dump_json(ensure_ascii=True) if options.json else _summary(result))
    if options.out:
        from adapt import export  # matplotlib is slow to import

        for name, data in (export.tables(result) | export.figures(result)).items():
            (options.out / name).write_bytes(data)


def _summary(result: Result) -> str:
    lines = [
        f"{p.file}: {p.prediction} ({p.confidence:.0%}); frozen: {p.frozen_prediction}"
        for p in result.predictions[:_LISTED]
    ]
    if result.images > _LISTED:
        lines.append(f"... and {result.images - _LISTED} more; --json or --out gives them all.")
    lines += [f"Skipped {s.file}: {s.reason}" for s in result.skipped[:_LISTED]]
    if len(result.skipped) > _LISTED:
        lines.append(f"... and {len(result.skipped) - _LISTED} more skipped.")
    if result.unknown_labels:
        names = ", ".join(result.unknown_labels)
        lines.append(f"Not classes of the pack, so left out of accuracy (see --labels): {names}")
    if result.left_out_sources:
        names = ", ".join(result.left_out_sources)
        lines.append(f"Left out, as the target's own domain (see --sources): {names}")
    lines += result.warnings
    lines.append(
        f"{result.method} from {', '.join(result.sources)}: "
        f"{result.images} picture{'s' * (result.images > 1)} in {result.seconds:.1f} s "
        f"on {result.device}"
    )
    if result.accuracy is not None:
        lines.append(f"Accuracy {result.accuracy:.1%}; frozen {result.frozen_accuracy:.1%}")
    return "\n".join(map(_printable, lines))


def _printable(text: str) -> str:
    """A file's name must not reach the terminal as control codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
