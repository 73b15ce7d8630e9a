"""Everything that a user can set for a run. Flags, controls and the endpoint derive from this."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, field_validator
from pydantic.dataclasses import dataclass

from adapt.errors import Refusal, validating
from adapt.limits import Limit

UPPER_LIMITS = {
    "batch_size": Limit("batch_size", 128),
    "iterations": Limit("iterations", 50),
    "scrambles": Limit("scrambles", 256),
    "rate": Limit("rate", 1),
}

MACHINE = ("device", "precision", "cuda_graphs")  # how to compute, and not what

Text = Annotated[str, Field(max_length=1000)]
PathText = Annotated[
    Text, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)
]


def setting(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default=default, description=description, **bounds)


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Settings:
    method: Text | None = setting(
        None, "How to adapt. Default: geos-plus for one picture, tepla-plus for more."
    )
    pack: PathText = setting("pacs-resnet18", "A bundled pack, a folder, or OWNER/REPO on the Hub.")
    model: tuple[PathText, ...] = setting(
        (), "A timm model, as OWNER/REPO or a folder, in place of the pack; may be repeated."
    )
    classes: tuple[Text, ...] = setting(
        (), "The only classes that stock models may answer with, or 'folders' for the set's own."
    )
    sources: tuple[Text, ...] | None = setting(
        None, "The training domains to use. Default: all but the target's own."
    )
    joins: tuple[tuple[Text, Annotated[int, Field(ge=0, le=10**9)]], ...] = setting(
        (), "Sources that join late, each after so many batches: photo=4,cartoon=8."
    )
    order: Literal["shuffled", "as-given", "by-class"] = setting(
        "shuffled", "as-given is by path or label list; by-class brings one class after another."
    )
    shift: Literal[
        "none", "noise", "blur", "contrast", "pixelation", "grey", "edges", "rotation"
    ] = setting("none", "Spoil every picture in this way before the models see it.")
    severity: float = setting(0.5, "How far the shift goes, from 0 to 1.", ge=0, le=1)
    batch_size: int = setting(32, "Pictures that a stream method sees at once.", ge=1)
    iterations: int = setting(3, "Puzzle steps that GeOS takes on each picture.", ge=0)
    limit: int | None = setting(None, "Use only this many pictures.", ge=1, le=10**9)
    seed: int = setting(0, "Fixes the order and every random choice.", ge=0, lt=2**32)
    rate: float | None = setting(None, "Size of a learning step. Default: the method's.", ge=0)
    momentum: float = setting(
        0.1, "How far a batch moves BatchNorm's running statistics.", ge=0, le=1
    )
    optimiser: Literal["adam", "sgd", "sgd-momentum"] = setting(
        "adam", "How a stream method turns gradients into steps."
    )
    restore: float = setting(
        0.0, "Chance of starting afresh at each batch: 0 is continual, 1 episodic.", ge=0, le=1
    )
    skip_unused_gradients: bool = setting(
        False, "Same answers, sooner: no gradient norms where tepla-plus takes no step."
    )
    scrambles: int | None = setting(
        None, "Draw this many augmented scrambles for each GeOS step; the paper has 128.", ge=2
    )
    move_backbone: bool = setting(
        False, "Let the scrambles move the backbone's statistics too (geos only)."
    )
    trace: bool = setting(False, "Record the puzzles and the answer after every GeOS step.")
    domain: Text | None = setting(None, "The target, in a set that has several domains.")
    labels: tuple[tuple[Text, Text], ...] = setting(
        (), "Folders that are no class of the pack, each mapped to one: puppy=dog,pony=horse."
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = setting("auto", "Where to compute.")
    precision: Literal["auto", "float32"] = setting(
        "auto", "auto is the fastest arithmetic on this device; float32 is the exact path."
    )
    cuda_graphs: bool = setting(False, "Replay steps as CUDA graphs (experimental).")

    @field_validator("model", mode="before")
    @classmethod
    def _list_models(cls, written: Any) -> Any:
        return [written] if isinstance(written, str | Path) else written

    @field_validator("sources", "classes", mode="before")
    @classmethod
    def _split_sources(cls, written: Any) -> Any:
        return items(written) if isinstance(written, str) else written

    @field_validator("labels", "joins", mode="before")
    @classmethod
    def _pair(cls, written: Any) -> Any:
        if isinstance(written, str):
            return [item.rpartition("=")[::2] for item in items(written)]
        return list(written.items()) if isinstance(written, Mapping) else written

    def __post_init__(self) -> None:
        for name, limit in UPPER_LIMITS.items():
            if (value := getattr(self, name)) is not None:
                limit.check(value, f"The setting {name}, at {value},")

    def changes(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        usual = asdict(Settings())
        return {name: value for name, value in asdict(self).items() if value != usual[name]}


_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def parse(values: Mapping[str, Any]) -> Settings:
    return parse_as(Settings, values)


def parse_as[T](kind: type[T], values: Mapping[str, Any]) -> T:
    """Values from outside. Names may be spelled as flags are: batch-size."""
    with validating("the settings"):
        return _adapter(kind).validate_python({k.replace("-", "_"): v for k, v in values.items()})


def json_fields(text: str) -> dict[str, Any]:
    try:
        values = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise Refusal('The settings must be a JSON object, such as {"method": "tepla"}.')
    return values


@functools.cache
def schema(kind: type = Settings) -> dict[str, dict[str, Any]]:
    """Each setting's JSON schema: description, default, choices and bounds."""
    fields = _adapter(kind).json_schema()["properties"]
    return {name: field.get("anyOf", [{}])[0] | field for name, field in fields.items()}
