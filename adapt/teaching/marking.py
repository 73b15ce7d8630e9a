"""A folder of saved runs as one table."""

__lazy_modules__ = ["adapt.methods", "adapt.engine.run"]  # only checking needs PyTorch

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from adapt import limits
from adapt.data import catalogue
from adapt.engine.run import Run
from adapt.errors import Refusal
from adapt.evaluation.result import Result, read_saved_run
from adapt.methods import find
from adapt.models.model_set import ModelSet
from adapt.settings import Settings

TOLERANCE = 0.03  # the share of answers that another machine's arithmetic may change
_WORST_FIRST = ("DIFFERS", "not checked", "close", "matches")
_FIELDS = ("name", "answer", "method", "pack", "data", "images", "accuracy", "frozen_accuracy")


class Checker:
    """Runs again with the marker's own packs: a student's file never says what to load."""

    def __init__(self, packs: Mapping[str, ModelSet], machine: Settings) -> None:
        self._packs, self._machine = packs, machine
        self._runs: dict[tuple[str, Settings, int], Result] = {}

    def check(self, saved: Result) -> str:
        """The worst of the file's runs."""
        verdicts = [self._check(run) for run in saved.runs()]
        return next(v for kind in _WORST_FIRST for v in verdicts if v.startswith(kind))

    def _check(self, saved: Result) -> str:
        if not (saved.data and saved.data.startswith("sample:")):
            return "not checked: its pictures are not bundled"
        if saved.pack not in self._packs:
            return "not checked: its pack is not here (see --pack)"
        try:
            again = self._run_again(saved, saved.data)
        except Refusal as refusal:
            return f"not checked: {refusal}"
        if saved.total != again.total:
            return "DIFFERS: its stream is not as long as its settings make it"
        ours, theirs = again.predictions[: saved.images], saved.predictions
        if (again.method, again.sources) != (saved.method, saved.sources):
            return "DIFFERS: its method or sources are not those of its settings"
        if [(p.file, p.label) for p in ours] != [(p.file, p.label) for p in theirs]:
            return "DIFFERS: other pictures, labels or order"
        changed = sum(
            (a.prediction, a.frozen_prediction) != (b.prediction, b.frozen_prediction)
            for a, b in zip(ours, theirs, strict=True)
        )
        if not changed:
            return "matches"
        verdict = "DIFFERS" if changed > TOLERANCE * saved.images else "close"
        found = (
            f"{verdict}: {changed} of {saved.images} answers; accuracy here {again.accuracy:.3f}"
        )
        # A forger can edit that field too, so it explains a difference and never excuses one.
        if saved.checkpoints != again.checkpoints:
            found += "; it names other checkpoints or none, as a run from an earlier release does"
        return found

    def _run_again(self, saved: Result, data: str) -> Result:

        pack, machine = self._packs[saved.pack], self._machine
        settings = replace(
            saved.settings,
            pack=saved.pack,
            device=machine.device,
            precision=machine.precision,
            cuda_graphs=False,
        )
        settings = find(saved.method).applicable(settings)
        if (key := (data, settings, saved.images)) not in self._runs:
            run = Run(catalogue.named_target(data, pack.classes), settings, pack)
            steps = -(-saved.images // len(run.batches[0]))  # it may have been stopped early
            list(islice(run, steps))
            self._runs[key] = run.result()
        return self._runs[key]


def rows(folder: Path, checker: Checker | None) -> list[dict[str, Any]]:
    """One for each JSON file at any depth. One that cannot be read says why."""
    if not folder.is_dir():
        raise Refusal(f"There is no folder {folder}.")
    files = sorted(f for f in folder.rglob("[!.]*") if f.suffix.lower() == ".json" and f.is_file())
    if not files:
        raise Refusal(f"There are no saved runs (.json) in {folder}.")
    table = []
    for file in tqdm(files, unit="run", delay=1):
        row: dict[str, Any] = {"file": file.relative_to(folder).as_posix()}
        row |= dict.fromkeys((*_FIELDS, "settings", "check"), "")
        try:
            limits.SAVED_RUN.check(file.stat().st_size / 1e6, "This file")
            saved = read_saved_run(file.read_bytes())
        except Refusal as refusal:
            row["check"] = f"unreadable: {refusal}"
        else:
            row |= {name: getattr(saved, name) for name in _FIELDS}
            row["settings"] = json.dumps(saved.settings.changes(), ensure_ascii=False)
            row["check"] = checker.check(saved) if checker else ""
        table.append(row)
    return table
