"""Stock ImageNet models, on which the default must do no harm and should keep up with Tent."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.experiments import tables
from adapt.experiments.run_cache import RunCache

MODELS = (
    "timm/resnet18.tv_in1k",
    "timm/resnet50.a1_in1k",
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
)
_OF_EACH_CLASS = 32

Streams = list[list[Picture]]


def _by_class(office: TargetSet) -> Streams:
    """Those of its classes that the models have."""
    chance, groups = np.random.RandomState(0), []
    for label in sorted({picture.label for picture in office.pictures if picture.label}):
        own = [picture for picture in office.pictures if picture.label == label]
        groups.append([own[index] for index in chance.permutation(len(own))[:_OF_EACH_CLASS]])
    return groups


def _sorted(office: TargetSet) -> Streams:
    return [[picture for group in _by_class(office) for picture in group]]


def _ten_classes(office: TargetSet) -> Streams:
    return [[picture for group in _by_class(office)[:10] for picture in group]]


@dataclass(frozen=True)
class Case:
    settings: dict[str, Any] = field(default_factory=dict)
    of_office: Callable[[TargetSet], Streams] | None = None  # or else the ImageNet samples
    against_tent: bool = False


def _shifted(shift: str, severity: float) -> Case:
    return Case({"shift": shift, "severity": severity}, against_tent=True)


CASES = {
    "clean": Case(),
    "batch-size-1": Case({"batch_size": 1}),
    "one-class": Case({}, _by_class),
    "sorted": Case({"order": "as-given"}, _sorted),
    "noise": _shifted("noise", 0.2),
    "contrast": _shifted("contrast", 0.6),
    "ten-classes": Case({"shift": "contrast", "severity": 0.6}, _ten_classes),
    "blur": _shifted("blur", 0.2),
    "pixelation": _shifted("pixelation", 0.5),
    "grey": _shifted("grey", 0.6),
    "edges": _shifted("edges", 0.4),
    "rotation": _shifted("rotation", 0.25),
}


def rows(
    cache: RunCache, imagenet: TargetSet, office: TargetSet | None, cases: Collection[str]
) -> list[list[object]]:
    found: list[list[object]] = []
    for name in cases:
        case, streams = CASES[name], [imagenet]
        if case.of_office:
            if office is None:
                continue
            streams = [TargetSet(tuple(stream)) for stream in case.of_office(office)]
        ours, *tent = (
            tables.score(cache.marks(name, streams, method=method, **case.settings))
            for method in ("tepla-plus", "tent")[: 1 + case.against_tent]
        )
        found.append(
            [cache.pack.name, name, ours.count, f"{ours.frozen:.1f}", ours, "".join(map(str, tent))]
        )
    return found


def table(found: list[list[object]]) -> str:
    header = ["model", "stream", "pictures", "frozen", "tepla-plus", "tent"]
    return (
        f"{tables.markdown(header, found)}\n\n"
        "If the ImageNet samples are training pictures, the models have seen them before."
    )
