"""Anyone's modules, adapting as they answer. This lives in other people's programs, and so changes
nothing about the process."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from adapt import methods
from adapt.backend import computing
from adapt.backend.choice import on_device
from adapt.engine.state import Saved
from adapt.engine.stepping import refuse_if_diverged
from adapt.errors import Refusal
from adapt.files import write_whole
from adapt.methods import memory
from adapt.methods.ensemble import votes_of
from adapt.methods.method import LEARNING
from adapt.models.module import ModuleSource, check_same_classes
from adapt.settings import UPPER_LIMITS, Settings

type Modules = nn.Module | Sequence[nn.Module] | Mapping[str, nn.Module]
type Features = str | Mapping[str, str] | None

# The other settings are about reading pictures, which is the caller's work here.
SETTINGS = (*LEARNING, "method", "momentum", "skip_unused_gradients", "seed", "precision")


class Adapter:
    """Call it on a batch for the probabilities. It learns from the batch as it answers."""

    def __init__(self, modules: Modules, settings: Settings, features: Features = None) -> None:
        method = methods.find(settings.method or "tepla-plus")
        if not method.is_stream or method.uses_labels:
            needed = "labels" if method.is_stream else "a pack's jigsaw network"
            raise Refusal(f"{method.name} needs {needed}: choose a method such as tepla-plus.")
        method.check_settings(settings)
        rate = method.rate if settings.rate is None else settings.rate
        self.method, self.settings = method, replace(settings, method=method.name, rate=rate)
        self._features = features if isinstance(features, str | None) else dict(features)
        with computing():
            self._sources = _sources(_named(modules), self._features, settings.precision)
        method.check_models(self._sources)
        self._shape: tuple[int, ...] | None = None  # of one input, once there has been one
        self.reset()

    def reset(self) -> None:
        """Forgets all that it has learned."""
        self._state: Any = None
        self._batches = 0
        self.gradient_norms: dict[str, float] = {}  # by source, of the last batch

    def __call__(self, images: Tensor | Sequence[Any]) -> Tensor:
        """N inputs, as the modules expect them, to N × C. Of (inputs, labels), only the inputs."""
        batch = images[0] if isinstance(images, tuple | list) and images else images
        if not isinstance(batch, Tensor) or batch.ndim < 2 or not len(batch):
            raise Refusal("Give a batch of at least one input, as a tensor such as N × 3 × H × W.")
        with computing():
            batch = batch.detach().to(self._sources[0].backend.device, copy=True)
            batch = batch.float() if batch.is_floating_point() else batch
            if not batch.isfinite().all():  # before it can spoil what has been learned
                raise Refusal("This batch holds numbers that are not finite.")
            if self._state is None:
                size = min(len(batch), int(UPPER_LIMITS["batch_size"].value))
                self.settings = replace(self.settings, batch_size=size)
                self._start(batch[:1])
            return torch.cat([self._step(part) for part in batch.split(memory.SLOTS)])

    def save(self, path: str | os.PathLike[str]) -> None:
        saved = Saved.of(
            self._state,
            self._sources,
            settings=self.settings,
            batches=self._batches,
            input_shape=self._shape,
            features=self._features,
        )
        write_whole(Path(path).expanduser(), saved.encoded())

    def resume(self, saved: Saved) -> None:
        self._sources = saved.matching(self._sources)
        self._batches, shape = saved.description.batches, saved.description.input_shape
        if self._batches and shape:
            with computing():
                self._start(self._sources[0].backend.place(torch.zeros(1, *shape)))
                self._state = saved.restored(self._state, self._sources)

    def _start(self, example: Tensor) -> None:
        self._sources = [source.measured(example) for source in self._sources]
        check_same_classes({source.name: source.classes for source in self._sources})
        self.method.check_models(self._sources)
        self._state = self.method.start(self._sources, self.settings)
        self._shape = tuple(example.shape[1:])

    def _step(self, images: Tensor) -> Tensor:
        seen = votes_of(self._sources, images) if self.method.sees_frozen_votes else images
        outcome = self.method.step(self._state, seen)
        refuse_if_diverged(outcome, self.method, self.settings)
        self._batches += 1
        found = [] if outcome.gradient_norms is None else outcome.gradient_norms.tolist()
        self.gradient_norms = dict(zip((s.name for s in self._sources), found, strict=False))
        return outcome.probabilities.detach()


def _named(modules: Modules) -> dict[str, nn.Module]:
    given: Any = modules
    if isinstance(given, Mapping | nn.ModuleDict):
        named = {str(name): module for name, module in given.items()}
    else:
        listed = list(given) if isinstance(given, list | tuple | nn.ModuleList) else [given]
        kinds = [type(module).__name__ for module in listed]
        named = {
            kind if kinds.count(kind) == 1 else f"{kind} {number}": module
            for number, (kind, module) in enumerate(zip(kinds, listed, strict=True), 1)
        }
    if not named or not all(isinstance(module, nn.Module) for module in named.values()):
        raise Refusal("Give an nn.Module, a list of them, or a dictionary of them by name.")
    return named


def _sources(
    named: Mapping[str, nn.Module], features: Features, precision: str
) -> list[ModuleSource]:
    layers = features if isinstance(features, Mapping) else dict.fromkeys(named, features)
    if unknown := layers.keys() - named.keys():
        raise Refusal(f"features names '{min(unknown)}', and the sources are {', '.join(named)}.")
    devices = {
        str(tensor.device)
        for module in named.values()
        for tensor in itertools.chain(module.parameters(), module.buffers())
    }
    if len(devices) > 1:
        raise Refusal(f"Put the modules on one device: they are on {', '.join(sorted(devices))}.")
    backend = on_device(next(iter(devices), "cpu"), precision)
    return [
        ModuleSource.of(name, module, backend, layers.get(name)) for name, module in named.items()
    ]
