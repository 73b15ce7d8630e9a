"""`python -m adapt run ...` and `python -m adapt race ...`"""

# PyTorch and matplotlib take seconds to import, and a refusal should not wait.
__lazy_modules__ = [
    "adapt.engine.run",
    "adapt.engine.state",
    "adapt.report.plots",
    "adapt.report.race",
    "adapt.report.run_files",
]

import argparse
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from adapt import api
from adapt.cli import flags
from adapt.data.outputs import RACE
from adapt.engine.run import Run
from adapt.engine.state import read_state
from adapt.errors import Refusal
from adapt.evaluation.result import Result, read_saved_run
from adapt.files import write_whole
from adapt.report.plots import render
from adapt.report.race import entrants, figure, in_a_race, named, share_a_stream
from adapt.report.run_files import save
from adapt.report.terminal import printable, summary
from adapt.settings import Settings, items, schema


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="an image, a folder, a zip, sample:doodle or pacs:cartoon")
    parser.add_argument("--json", action="store_true", help="Print the run as one JSON object.")
    parser.add_argument("--out", type=Path, help="Write predictions, the run and figures here.")
    parser.add_argument("--save", type=Path, metavar="STATE", help="Write what was learned here.")
    parser.add_argument(
        "--resume", metavar="STATE", help="Go on from a saved state, with its settings."
    )
    flags.add_settings(parser)
    parser.set_defaults(command=_run)


def add_race_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="as for run, or saved runs (.json)"
    )
    parser.add_argument("--methods", type=items, default="average,norm,tent,tepla,tepla-plus")
    parser.add_argument("--out", type=Path, help="Write the plot here, as race.png.")
    flags.add_settings(parser, schema().keys() - {"method"})
    parser.set_defaults(command=_race)


def _start(path: str, out: Path | None, **settings: Any) -> Run:
    run = api.start(path, **settings)
    if out:
        out.mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be
    return run


def _check_can_save(run: Run, path: Path) -> None:
    """Before the work. Only an earlier state may be replaced."""
    run.state()
    if path.exists():
        try:
            read_state(path)
        except Refusal:
            raise Refusal(f"{path} exists and is no saved state: choose another --save.") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


@contextmanager
def _interruptible_after(is_deferred: bool) -> Iterator[None]:
    """A first Ctrl-C waits for the end of the block, and a second does not."""
    if not is_deferred or threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, usual))
    try:
        yield
    finally:
        was_pressed = signal.signal(signal.SIGINT, usual) is usual
    if was_pressed:
        raise KeyboardInterrupt


def _finish(run: Run, ends_between_batches: bool = False) -> Result:
    # The bar waits a moment, so that a quick refusal stays the only line.
    with tqdm(desc=run.plan.method.name, total=len(run.pictures), unit="picture", delay=1) as bar:
        while not run.is_complete:
            with _interruptible_after(ends_between_batches):  # half a step cannot be saved
                bar.update(len(next(run).pictures))
    return run.result()


def _race(options: argparse.Namespace) -> None:
    if all(path.lower().endswith(".json") for path in options.paths):
        saved = [read_saved_run(Path(path).read_bytes()) for path in options.paths]
        results = [run for each in saved for run in in_a_race(each.runs()).values()]
    elif len(options.paths) == 1:
        entered = entrants(flags.settings_of(options), options.methods)
        results = [_finish(_start(options.paths[0], options.out, **s.changes())) for s in entered]
    else:
        raise Refusal("Give one set of pictures, or several saved runs.")
    if not all(share_a_stream(results[0], other) for other in results):
        raise Refusal("These runs did not meet the same pictures in the same order.")
    by_name = named(results)
    if options.out:
        write_whole(options.out / RACE, render(figure(by_name), dpi=200))
    for name, result in by_name.items():
        score = "no labels" if result.accuracy is None else f"{result.accuracy:.1%}"
        print(printable(f"{name}: {score}, {result.seconds:.1f} s"))


def _run(options: argparse.Namespace) -> int:
    settings = flags.given_fields(options, Settings)
    run = _start(options.path, options.out, resume=options.resume, **settings)
    if options.save:
        _check_can_save(run, options.save)
    try:
        result, status = _finish(run, ends_between_batches=bool(options.save)), 0
    except KeyboardInterrupt:
        if not run.steps:
            raise
        result, status = run.result(), 130
    try:
        if options.out:  # before printing, which can fail
            save(result, options.out)
        if options.save:
            run.save(options.save)
    finally:
        print(result.model_dump_json(ensure_ascii=True) if options.json else summary(result))
    return status
