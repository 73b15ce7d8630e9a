"""A run as data: what `--json` prints, `/run` returns, a saved run holds and the plots draw."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from adapt.errors import Refusal, check_format, validating
from adapt.models.manifest import Sha256
from adapt.settings import Settings

FORMAT = 1
MOST_CLASSES = 2000

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Name = Annotated[str, Field(min_length=1, max_length=100)]
Place = tuple[float, float]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Prediction(_Record):
    file: str
    label: str | None
    prediction: str
    confidence: Share
    frozen_prediction: str

    @property
    def is_fixed(self) -> bool:
        return self.frozen_prediction != self.prediction == self.label

    @property
    def is_broken(self) -> bool:
        return self.prediction != self.frozen_prediction == self.label


class Practice(_Record):
    """One picture, after some number of GeOS steps."""

    puzzle_loss: Annotated[float, Field(ge=0, le=1e39)]
    puzzles_solved: Share
    accuracy: Share | None
    label_probability: Share | None


class StepResult(_Record):
    images: Count
    accuracy: Share | None
    frozen_accuracy: Share | None
    confidence: Share
    frozen_confidence: Share
    gradient_norms: dict[str, Annotated[float, Field(ge=0, le=1e39)]]
    agreement: dict[str, Share]
    trust: Share | None
    source_accuracy: dict[str, Share] = {}
    frozen_source_accuracy: dict[str, Share] = {}
    overruled: dict[str, Share] = {}  # where the source was right and the vote wrong
    practice: list[Practice] = []


class FeatureMap(_Record):
    prototypes: list[Place]  # by class
    frozen: list[Place]  # by prediction
    adapted: list[Place]


class SkippedFile(_Record):
    file: str
    reason: str


class Result(_Record):
    format: Literal[1] = 1
    method: Name
    pack: Name
    sources: list[Name]
    device: Name
    images: Count
    accuracy: Share | None
    frozen_accuracy: Share | None
    seconds: Annotated[float, Field(ge=0)]
    predictions: list[Prediction]
    steps: list[StepResult]
    skipped: list[SkippedFile]
    left_out_sources: list[Name]
    unknown_labels: dict[str, int]
    warnings: list[str]
    total: Count  # more than `images` while the run goes on, or if it was stopped
    classes: Annotated[list[Name], Field(max_length=MOST_CLASSES)]
    pack_sources: Annotated[list[Name], Field(max_length=100)]  # their order fixes their colours
    data: str | None  # the name of a bundled or Hub set; None for the user's own pictures
    settings: Settings
    checkpoints: list[Sha256] = []  # a pack's name outlives its weights
    map: FeatureMap | None = None
    name: Annotated[str, Field(max_length=200)] = ""
    answer: Annotated[str, Field(max_length=20_000)] = ""
    rivals: Annotated[list["Result"], Field(max_length=20)] = []  # the rest of a race or a lesson

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.images == len(self.predictions) == sum(step.images for step in self.steps):
            raise ValueError("its steps and predictions do not add up to its number of images")
        answers = {name for p in self.predictions for name in (p.prediction, p.frozen_prediction)}
        if not (answers | {p.label for p in self.predictions if p.label}) <= set(self.classes):
            raise ValueError("a label or prediction is not one of its classes")
        for step in self.steps:
            named = step.gradient_norms | step.agreement | step.source_accuracy
            if not {*named, *step.frozen_source_accuracy, *step.overruled} <= {*self.pack_sources}:
                raise ValueError("a step names a source that its pack does not have")
            if len(step.practice) != len(self.steps[0].practice):
                raise ValueError("its pictures took different numbers of puzzle steps")
        if self.map and (
            len(self.map.prototypes) != len(self.classes)
            or not len(self.map.frozen) == len(self.map.adapted) == self.images
        ):
            raise ValueError("its map does not fit its classes and predictions")
        if (self.accuracy, self.frozen_accuracy) != accuracies(self.predictions):
            raise ValueError("its accuracy does not match its predictions")
        return self

    @property
    def partial_note(self) -> str:
        text = f"Partial: this run was stopped after {self.images:,} of {self.total:,} pictures."
        return text if self.images < self.total else ""

    def runs(self) -> list["Result"]:
        return [run.model_copy(update={"rivals": []}) for run in (self, *self.rivals)]

    def as_csv(self, others: Mapping[str, "Result"] | None = None) -> str:
        """With two more columns for each other run on the same stream."""
        rows = [prediction.model_dump() for prediction in self.predictions]
        for name, other in (others or {}).items():
            for row, theirs in zip_longest(rows, other.predictions[: len(rows)]):
                row[f"prediction ({name})"] = theirs and theirs.prediction
                row[f"confidence ({name})"] = theirs and theirs.confidence
        return csv_text(rows)

    def signed(self, name: str, answer: str) -> "Result":
        with validating("this run"):
            return Result.model_validate(dict(self) | {"name": name, "answer": answer})


def accuracies(predictions: Sequence[Prediction]) -> tuple[float | None, float | None]:
    """Adapted and frozen, over the labelled pictures."""
    labelled = [p for p in predictions if p.label]
    if not labelled:
        return None, None
    return (
        sum(p.prediction == p.label for p in labelled) / len(labelled),
        sum(p.frozen_prediction == p.label for p in labelled) / len(labelled),
    )


def read_saved_run(data: bytes) -> Result:
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or "format" not in fields:
        raise Refusal("This file is not a saved run: choose the JSON file that a run offers.")
    check_format(fields["format"], FORMAT, "This saved run")
    with validating("this saved run"):
        return Result.model_validate(fields)


def csv_text(rows: Sequence[dict[str, Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    # Quoting all text keeps it in one cell where a spreadsheet splits on semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(rows[:1])
    writer.writerows([cell(value) for value in row.values()] for row in rows)
    return text.getvalue()
