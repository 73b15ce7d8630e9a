"""pack.json: what a pack holds."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from adapt.data.names import fold
from adapt.errors import check_format
from adapt.models.family import Family

FORMAT = 1

Name = Annotated[str, Field(min_length=1, max_length=100)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Positive = Annotated[float, Field(gt=0)]
Variant = Literal["ges", "rotation", "null", "deep-all", "jigen"]
WITH_AUXILIARY_PUZZLES = ("ges", "rotation")


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Backbone(_Strict):
    architecture: Literal["resnet18", "resnet50"]
    repository: str
    revision: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
    sha256: Sha256


class Preprocessing(_Strict):
    source_size: Annotated[int, Field(ge=64, le=512)]
    ges_size: Annotated[int, Field(ge=63, le=513, multiple_of=3)]
    mean: tuple[float, float, float]
    deviation: tuple[Positive, Positive, Positive]

    def size(self, family: Family) -> int:
        return self.source_size if family == Family.STREAM else self.ges_size


class Checkpoint(_Strict):
    # No part may start with a dot, so the file lies inside the pack.
    file: Annotated[str, Field(pattern=r"^(\w[\w .-]*/)*\w[\w .-]*\.safetensors$")]
    sha256: Sha256
    domains: Annotated[tuple[Name, ...], Field(min_length=1)]  # whose labels it learned from
    unlabelled: tuple[Name, ...] = ()  # domains that it met without labels
    validation_accuracy: Annotated[float, Field(ge=0, le=1)] | None = None


class Manifest(_Strict):
    format: Literal[1]
    name: Name
    classes: Annotated[tuple[Name, ...], Field(min_length=2)]
    backbone: Backbone
    preprocessing: Preprocessing
    recipe: dict[str, Any]
    sources: dict[Name, Checkpoint]
    ges: dict[Name, Checkpoint]
    variant: Variant = "ges"  # of the network in `ges`

    @property
    def by_family(self) -> dict[Family, dict[str, Checkpoint]]:
        return {Family.STREAM: self.sources, Family.ONE_PICTURE: self.ges}

    @model_validator(mode="before")
    @classmethod
    def _is_not_newer(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            check_format(fields.get("format"), FORMAT, "This pack")
        return fields

    @field_validator("classes")
    @classmethod
    def _are_distinct(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len({fold(name) for name in classes}) < len(classes):
            raise ValueError("two classes have the same name")
        return classes
