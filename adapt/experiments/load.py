"""A class on one server: three crowds, round after round, each against a visitor who is alone.

It starts its own servers on loopback, and sends nothing anywhere else.
"""

import itertools
import re
import shutil
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from adapt.data.catalogue import SAMPLES
from adapt.errors import Refusal
from adapt.evaluation.result import Result, read_saved_run
from adapt.experiments import tables
from adapt.experiments.browser import Browser, Server
from adapt.serving.links import Link
from adapt.serving.replays import Replays
from adapt.settings import Settings
from adapt.teaching import lessons
from adapt.teaching.lessons import Lesson

Choice = tuple[Lesson, tuple[int, ...]]

_UNPREPARED_SEED = 1001
_FOLDER_BATCHES = 3  # after which the folder is stopped, to bound the test


@dataclass(frozen=True)
class Visit:
    seconds: float
    shown: str  # the result as the page shows it, plots and all
    status: str = ""


def _together[T](
    server: Server, queries: Sequence[str], visit: Callable[[Browser, T], Visit], items: Sequence[T]
) -> list[Visit]:
    """Every page is open before the first click."""
    with ThreadPoolExecutor(len(items)) as crowd:
        browsers = list(crowd.map(lambda query: Browser(server, query), queries))
        visits = list(crowd.map(visit, browsers, items))
    for browser in browsers:
        browser.close()
    return visits


def _lessons(server: Server, choices: Sequence[Choice], seed: int = 0) -> list[Visit]:
    def visit(browser: Browser, choice: Choice) -> Visit:
        started = time.perf_counter()
        browser.do("learn", "set", "guess", choice[0].answer)
        browser.do("learn", "run")
        if "Finished" not in (status := browser["lesson-status"]):
            raise Refusal(f"A visitor's lesson did not finish: {re.sub('<.*?>', '', status)}")
        return Visit(time.perf_counter() - started, browser["lesson-view"], status)

    links = [
        Link("learn", None, Settings(seed=seed), lesson=each.name, pick=pick)
        for each, pick in choices
    ]
    return _together(server, [link.query() for link in links], visit, choices)


def _pictures(server: Server, files: Sequence[Path]) -> list[Visit]:
    def visit(browser: Browser, file: Path) -> Visit:
        started = time.perf_counter()
        browser.upload("image", file)
        browser.do("image", "run")
        if "After" not in (answers := browser["image-answers"]):
            raise Refusal(f"A visitor got no answer for {file.name}.")
        return Visit(time.perf_counter() - started, answers)

    return _together(server, ["tab=image"] * len(files), visit, files)


def _with_a_folder[T](
    server: Server, archive: Path, meanwhile: Callable[[], T]
) -> tuple[T, Result]:
    """The folder runs from before `meanwhile` until after it."""
    with closing(Browser(server, "tab=folder")) as browser:
        browser.upload("folder", archive)
        browser.do("folder", "step")
        browser.start("folder", "run")
        with ThreadPoolExecutor(1) as crowd:
            outcome = crowd.submit(meanwhile)
            while not outcome.done():  # a page that fell silent would have its run held
                browser.start("folder", "show")
        browser.do("folder", "pause")
        for _ in range(_FOLDER_BATCHES - 1):
            if "Finished" not in browser["folder-status"]:
                browser.do("folder", "step")
        browser.do("folder", "stop")
        saved = browser.download("folder", "run.json")
    if saved is None:
        raise Refusal("The folder's run gave no result.")
    return outcome.result(), read_saved_run(saved)


def _archive(folder: Path, pictures: int) -> Path:
    doodles = itertools.cycle(sorted((SAMPLES / "doodle").glob("*/*")))
    with zipfile.ZipFile(path := folder / "folder.zip", "w") as archive:
        for number, file in enumerate(itertools.islice(doodles, pictures)):
            archive.write(file, f"{file.parent.name}/{number}{file.suffix}")
    return path


class _Memory:
    """The server's peak since the last reading."""

    def __init__(self, process: psutil.Process) -> None:
        self._process, self._peak = process, 0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        with suppress(psutil.Error):
            while True:
                self._peak = max(self._peak, self._process.memory_info().rss)
                time.sleep(0.2)

    def read(self) -> str:
        peak, self._peak = self._peak, 0
        return f"{peak / 1e9:.2f} GB"


def _equal(crowd: Sequence[Visit], alone: Sequence[Visit]) -> str:
    same = sum(one.shown == other.shown for one, other in zip(crowd, alone, strict=True))
    return f"{same} of {len(crowd)} equal"


def table(visitors: int, rounds: int, lesson: str | None, pictures: int) -> str:
    if not (2 <= visitors <= 60 and 1 <= rounds <= 10 and 128 <= pictures <= 2000):
        raise Refusal("Choose 2 to 60 visitors, 1 to 10 rounds and a folder of 128 to 2,000.")
    every = lessons.read_lessons()
    same: list[Choice] = [(lessons.find(every, lesson or next(iter(every))), ())]
    grid = [
        (each, numbers)
        for each in every.values()
        for numbers in itertools.product(*(range(len(values)) for values in each.grid.values()))
    ]
    choices = list(itertools.islice(itertools.cycle(grid), visitors))
    files, rows = sorted((SAMPLES / "emoji").glob("*/*"))[:visitors], []
    with tempfile.TemporaryDirectory() as name:
        cache, archive = Path(name), _archive(Path(name), pictures)

        def fresh_cache() -> Path:
            shutil.rmtree(own := Replays(cache).folder, ignore_errors=True)
            if Replays().folder.is_dir():
                shutil.copytree(Replays().folder, own)
            return cache

        print("Each visitor alone…", file=sys.stderr)
        with Server(fresh_cache()) as server:
            (one,) = _lessons(server, same, _UNPREPARED_SEED)
            grid_alone = []
            for choice in choices:
                grid_alone += _lessons(server, [choice])
                if "This is a replay" not in grid_alone[-1].status:
                    raise Refusal("The grid is not prepared: run python -m adapt lessons prepare.")
            pictures_alone = [_pictures(server, [file])[0] for file in files]
            _, folder_alone = _with_a_folder(server, archive, lambda: None)

        with Server(cache) as server:
            memory = _Memory(server.process)
            for number in range(1, rounds + 1):
                print(f"Round {number}…", file=sys.stderr)
                fresh_cache()
                crowd = _lessons(server, same * visitors, _UNPREPARED_SEED)
                choosing = _lessons(server, choices)
                singles, folder = _with_a_folder(server, archive, lambda: _pictures(server, files))
                pairs = list(zip(folder.predictions, folder_alone.predictions, strict=False))
                slowest = [max(v.seconds for v in each) for each in (crowd, choosing, singles)]
                rows.append(
                    [
                        number,
                        f"{slowest[0]:.1f} s, {slowest[0] / one.seconds:.2f}×; "
                        + _equal(crowd, [one] * visitors),
                        f"{slowest[1]:.1f} s; {_equal(choosing, grid_alone)}",
                        f"{slowest[2]:.1f} s; {_equal(singles, pictures_alone)}",
                        f"{sum(a == b for a, b in pairs)} of {len(pairs)} equal",
                        memory.read(),
                    ]
                )
    header = [
        "round",
        f"the same lesson ({one.seconds:.1f} s alone)",
        f"{min(visitors, len(grid))} choices from the grid",
        "a picture each",
        "the folder beside them",
        "peak memory",
    ]
    return f"The slowest of {visitors} visitors:\n\n{tables.markdown(header, rows)}"
