"""Runs whose results are saved as they finish, so that a benchmark can resume."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from tqdm import tqdm

from adapt import frozen
from adapt.data.target import TargetSet
from adapt.models.pack import Pack
from adapt.run import Run
from adapt.settings import Settings


@dataclass(frozen=True)
class Mark:
    """One prediction, scored."""

    file: str
    right: bool
    frozen_right: bool


class Cells:
    def __init__(self, folder: Path, pack: Pack, settings: Settings) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.pack = folder, pack
        self.settings = replace(settings, skip_unused_gradients=True)  # only answers are scored
        self._answers = frozen.Answers(folder / "frozen.sqlite")

    def marks(self, name: str, streams: Sequence[TargetSet], **changes: object) -> list[Mark]:
        """Each stream is a run from the source weights. The marks are in the order of arrival."""
        settings = replace(self.settings, **changes)  # type: ignore[arg-type]
        path = self.folder / f"{settings.method}-{self._key(streams, settings)}.json"
        if path.exists():
            return [Mark(*row) for row in json.loads(path.read_text())]
        marks = []
        total = sum(len(stream.pictures[: settings.limit]) for stream in streams)
        with tqdm(desc=f"{settings.method}, {name}", total=total, mininterval=2) as bar:
            for stream in streams:
                run = Run(stream, settings, self.pack, self._answers)
                for step in run:
                    bar.update(len(step.pictures))
                marks += [
                    Mark(p.file, p.prediction == p.label, p.frozen_prediction == p.label)
                    for p in run.result().predictions
                    if p.label
                ]
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps([astuple(mark) for mark in marks]))
        unfinished.replace(path)
        return marks

    def _key(self, streams: Sequence[TargetSet], settings: Settings) -> str:
        changed = replace(settings, skip_unused_gradients=False).changes()
        pictures = [[(p.file, p.label, p.digest) for p in stream.pictures] for stream in streams]
        names = [stream.folder_names for stream in streams]
        described = json.dumps([self.pack.manifest.model_dump(), changed, pictures, names])
        return hashlib.sha256(described.encode()).hexdigest()[:16]
