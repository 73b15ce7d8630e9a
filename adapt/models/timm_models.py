"""Stock timm models, from the Hub or a folder. Only a JSON file and safetensors are ever read."""

import functools
import importlib.metadata
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from PIL import Image
from pydantic import BaseModel, Field, ValidationInfo, field_validator
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from adapt.backend import Backend
from adapt.data import hub, stream
from adapt.data.names import Classes, Vocabulary, some_of
from adapt.data.picture import Framing
from adapt.errors import Refusal, validating
from adapt.models.class_names import class_names
from adapt.models.family import Family
from adapt.models.manifest import Positive
from adapt.models.model_set import ModelSet, activation_bytes
from adapt.models.module import ModuleSource, check_same_classes
from adapt.models.norms import Weights
from adapt.models.source import Source

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_SIDE = 512  # so that most pictures are resized only once, as in the model's own tests

_EXAMPLE = """\
import json, timm, torch
from PIL import Image

picture, answers = Image.open("picture.jpg").convert("RGB"), []
for folder in {folders}:
    model = timm.create_model(f"local-dir:{{folder}}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    answers.append(model(prepare(picture)[None]).softmax(1))
classes = json.load(open(f"{{folder}}/config.json", encoding="utf-8"))["label_names"]
print(classes[torch.cat(answers).mean(0).argmax()])"""

_loading = threading.Lock()


class _Preprocessing(BaseModel, frozen=True):
    input_size: tuple[Literal[3], Annotated[int, Field(ge=16, le=1024)], int]
    interpolation: Literal["bilinear", "bicubic", "nearest", "lanczos"] = "bicubic"
    crop_pct: Annotated[float, Field(ge=0.5, le=1.5)] = 0.875
    crop_mode: Literal["center", "squash"] = "center"
    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]

    @field_validator("input_size")
    @classmethod
    def _is_square(cls, size: tuple[int, int, int]) -> tuple[int, int, int]:
        if size[1] != size[2]:
            raise ValueError("only square input is supported here, and adapt.wrap takes any")
        return size


class Config(BaseModel, frozen=True):
    """What timm's `save_for_hf` writes."""

    architecture: str
    num_classes: Annotated[int, Field(ge=2, le=10**5)]
    pretrained_cfg: _Preprocessing
    model_args: dict[str, Any] = {}
    label_names: list[str] | None = None
    label_descriptions: dict[str, str] = {}

    @field_validator("model_args")
    @classmethod
    def _names_no_file(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        if any(word in name for name in arguments for word in ("path", "pretrained", "cache")):
            raise ValueError("it asks for other files to be loaded")
        return arguments

    @field_validator("label_names")
    @classmethod
    def _name_all(cls, names: list[str] | None, info: ValidationInfo) -> list[str] | None:
        if names and len(names) != info.data.get("num_classes"):
            raise ValueError("their number is not num_classes")
        return names


@dataclass(frozen=True)
class _Input:
    """One model's part of the framed pictures, with its colours scaled."""

    number: int
    framing: Framing
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def __call__(self, images: Tensor) -> Tensor:
        mean, deviation = torch.tensor([self.mean, self.deviation]).to(images)[..., None, None]
        return (stream.view_of(images, self.number, self.framing.size) - mean) / deviation


@dataclass(frozen=True)
class TimmModel:
    config: Config
    sha256: str
    location: str  # a folder, or with a revision a Hub repository
    revision: str | None = None

    def __hash__(self) -> int:
        return hash(self.sha256)

    @property
    def framing(self) -> Framing:
        own = self.config.pretrained_cfg
        resampling = Image.Resampling[own.interpolation.upper()]
        return Framing(own.input_size[1], own.crop_pct, own.crop_mode == "center", resampling)

    @property
    def classes(self) -> Classes:
        config = self.config
        return class_names(config.num_classes, config.label_names, config.label_descriptions)

    def module(self) -> nn.Module:
        import timm  # takes seconds, which a run on a pack should not wait

        config, path = self.config, Path(self.location, WEIGHTS)
        if self.revision:
            path = hub.download(self.location, WEIGHTS, self.revision, sha256=self.sha256)
        if not timm.is_model(config.architecture):  # which also rules out `hf-hub:` names
            raise Refusal(
                f"{self.location} is a '{config.architecture}', which this timm does not have: "
                "upgrade timm, or load it yourself and use adapt.wrap."
            )
        arguments: dict[str, Any] = config.model_args | {"num_classes": config.num_classes}
        try:
            with torch.random.fork_rng(devices=[]):
                module = timm.create_model(config.architecture, **arguments)
            module.load_state_dict(load_file(path))
        except (SafetensorError, RuntimeError, TypeError, ValueError, AssertionError) as error:
            raise Refusal(
                f"The {WEIGHTS} of {self.location} is damaged, or does not fit its {CONFIG}."
            ) from error
        return module


@dataclass(frozen=True)
class TimmModels(ModelSet):
    title: str
    models: dict[str, TimmModel]
    kept: tuple[int, ...] | None = None

    @property
    def name(self) -> str:
        return self.title

    @functools.cached_property
    def classes(self) -> Classes:
        every = next(iter(self.models.values())).classes
        if self.kept is None:
            return every
        return Classes(every[index] for index in self.kept).known_as(every.aliases)

    @property
    def side(self) -> int:
        return max(_SIDE, *(2 * framing.size for framing in self.framings(Family.STREAM)))

    def domains(self, family: Family) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(self.models if family == Family.STREAM else (), ())

    def hashes(self, family: Family) -> dict[str, str]:
        return {name: self.models[name].sha256 for name in self.domains(family)}

    def identity(self) -> list[object]:
        configs = [model.config.model_dump() for model in self.models.values()]
        return [importlib.metadata.version("timm"), self.kept, configs]

    def framings(self, family: Family) -> list[Framing]:
        return list(dict.fromkeys(model.framing for model in self.models.values()))

    def activation_bytes(self, family: Family) -> float:
        models = self.models.values()
        return max(activation_bytes(m.config.architecture, m.framing.size) for m in models)

    def load(self, family: Family, name: str, backend: Backend) -> ModuleSource:
        if backend.graphs:
            raise Refusal("CUDA graphs are for packs only: leave that setting out.")
        model = self.models[name]
        with _loading:
            source = _loaded(model, backend)
        own, number = model.config.pretrained_cfg, self.framings(family).index(model.framing)
        source = replace(
            source, name=name, prepare=_Input(number, model.framing, own.mean, own.std)
        )
        return source if self.kept is None else source.narrowed(self.kept)

    def narrowed(self, classes: Sequence[str]) -> "TimmModels":
        whole = replace(self, kept=None).classes
        known = Vocabulary(whole)
        if unknown := [name for name in classes if not known.find(name)]:
            raise Refusal(f"{self.name} has no class called {some_of(unknown)}.")
        if len(kept := {whole.index(known.find(name)) for name in classes}) < 2:
            raise Refusal(f"Choose at least two of the classes of {self.name}, not {len(kept)}.")
        return replace(self, kept=tuple(sorted(kept)))

    def exported(self, source: Source, adapted: Weights) -> dict[str, bytes]:
        assert isinstance(source, ModuleSource)
        config = self.models[source.name].config
        names = {"num_classes": len(self.classes), "label_names": list(self.classes)}
        described = config.model_copy(update=names | {"label_descriptions": {}})
        return {
            CONFIG: described.model_dump_json(indent=2).encode(),
            WEIGHTS: save(source.state_dict(adapted)),
        }

    def loading_example(self, folders: Sequence[str]) -> str:
        return _EXAMPLE.format(folders=list(folders))


@functools.cache
def _loaded(model: TimmModel, backend: Backend) -> ModuleSource:
    """Once in a process, and shared."""
    source = ModuleSource.of(model.location, model.module(), backend)
    return source.measured(backend.place(torch.zeros(1, *model.config.pretrained_cfg.input_size)))


def open_models(locations: Sequence[str]) -> TimmModels:
    models: dict[str, TimmModel] = {}
    for model in map(_open, dict.fromkeys(locations)):
        name = Path(model.location).name[:90]
        models[f"{name} ({len(models) + 1})" if name in models else name] = model
    check_same_classes({name: model.config.num_classes for name, model in models.items()})
    (first, classes), *others = ((name, model.classes) for name, model in models.items())
    for name in (name for name, own in others if own != classes):
        raise Refusal(f"{first} and {name} name their classes differently, so they cannot vote.")
    return TimmModels(" + ".join(models)[:90], models)


def _open(location: str) -> TimmModel:
    revision = None
    if os.path.isdir(expanded := os.path.expanduser(location)):
        location = str(folder := Path(expanded).resolve())
        for file in (file for file in (CONFIG, WEIGHTS) if not (folder / file).is_file()):
            raise Refusal(
                f"{location} has no {file}. A model is a folder with timm's {CONFIG} and "
                f"{WEIGHTS}; other kinds of weights can run code, and are never read."
            )
    elif hub.is_repository_name(location):
        revision = (folder := hub.download(location, CONFIG).parent).name
    else:
        raise Refusal(f"There is no model '{location}': give a folder, or OWNER/REPO on the Hub.")
    with validating(f"the {CONFIG} of {location} as a timm model's"):
        config = Config.model_validate_json((folder / CONFIG).read_bytes())
    weights = hub.download(location, WEIGHTS, revision) if revision else folder / WEIGHTS
    return TimmModel(config, hub.digest(weights), location, revision)


def imagenet_resnets(title: str) -> TimmModels:
    """Pinned, so that they can be offered before anything is downloaded."""
    pinned = {
        "resnet18.tv_in1k": (
            {"interpolation": "bilinear", "crop_pct": 0.875},
            "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
            "bbd144b3e5565108aad885f145491d11bc6ce807",
        ),
        "resnet18.a1_in1k": (
            {"interpolation": "bicubic", "crop_pct": 0.95},
            "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
            "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        ),
    }
    shared = {
        "input_size": (3, 224, 224),
        "mean": (0.485, 0.456, 0.406),
        "std": (0.229, 0.224, 0.225),
    }
    models = {}
    for name, (own, sha256, revision) in pinned.items():
        preprocessing = _Preprocessing.model_validate(shared | own)
        config = Config(architecture="resnet18", num_classes=1000, pretrained_cfg=preprocessing)
        models[name] = TimmModel(config, sha256, f"timm/{name}", revision)
    return TimmModels(title, models)
