"""Runs whose results are saved as they finish, so that a benchmark can resume."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from tqdm import tqdm

from adapt.data.target import TargetSet
from adapt.engine import frozen
from adapt.engine.plan import make_plan
from adapt.engine.run import Run
from adapt.evaluation.result import Result
from adapt.files import write_whole
from adapt.methods import find
from adapt.models.model_set import ModelSet
from adapt.settings import Settings

_RESULTS = TypeAdapter(list[Result])


@dataclass(frozen=True)
class Mark:
    """One prediction, scored."""

    file: str
    right: bool
    frozen_right: bool


def marks_of(result: Result) -> list[Mark]:
    labelled = [p for p in result.predictions if p.label]
    return [Mark(p.file, p.prediction == p.label, p.frozen_prediction == p.label) for p in labelled]


class RunCache:
    def __init__(self, folder: Path, pack: ModelSet, settings: Settings) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.pack = folder, pack
        self.settings = replace(settings, skip_unused_gradients=True)  # only answers are scored
        self._answers = frozen.Answers(folder / "frozen.sqlite")

    def settings_with(self, method: str, **changes: Any) -> Settings:
        return find(method).applicable(replace(self.settings, method=method, **changes))

    def marks(self, name: str, streams: Sequence[TargetSet], **changes: Any) -> list[Mark]:
        """In the order of arrival."""
        return [mark for run in self.results(name, streams, **changes) for mark in marks_of(run)]

    def results(self, name: str, streams: Sequence[TargetSet], **changes: Any) -> list[Result]:
        """Each stream is a run from the source weights."""
        settings = self.settings_with(**changes)
        path = self.path(streams, settings)
        if path.exists():
            return _RESULTS.validate_json(path.read_bytes())
        results = []
        total = sum(len(stream.pictures[: settings.limit]) for stream in streams)
        with tqdm(desc=f"{settings.method}, {name}", total=total, mininterval=2) as bar:
            for stream in streams:
                run = Run(stream, settings, self.pack, self._answers)
                for step in run:
                    bar.update(len(step.pictures))
                results.append(run.result())
        write_whole(path, _RESULTS.dump_json(results))
        return results

    def path(self, streams: Sequence[TargetSet], settings: Settings) -> Path:
        plans = [make_plan(self.pack, stream, settings) for stream in streams]
        pictures = [[(p.file, p.label, p.digest) for p in stream.pictures] for stream in streams]
        described = json.dumps([[plan.identity() for plan in plans], pictures])
        digest = hashlib.sha256(described.encode()).hexdigest()[:16]
        return self.folder / f"{settings.method}-{digest}.json"
