"""The kinds of folder that people really bring, on which adaptation must do no harm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from adapt.data.picture import Picture
from adapt.data.stream import batched
from adapt.data.target import TargetSet
from adapt.experiments import tables
from adapt.experiments.domains import subset
from adapt.experiments.run_cache import Mark, RunCache

Pictures = Sequence[Picture]
Dice = np.random.RandomState


def _draw(pictures: Pictures, count: int, dice: Dice) -> list[Picture]:
    return [pictures[index] for index in dice.permutation(len(pictures))[:count]]


def _classes(pictures: Pictures, dice: Dice) -> list[list[Picture]]:
    """The pictures of each class, with the classes in a random order."""
    labels = sorted({str(picture.label) for picture in pictures})
    return [[p for p in pictures if p.label == label] for label in dice.permutation(labels)]


def _one_class(pictures: Pictures, dice: Dice) -> list[Pictures]:
    return [_draw(group, 48, dice) for group in _classes(pictures, dice)]


def _two_classes(pictures: Pictures, dice: Dice) -> list[Pictures]:
    groups = _classes(pictures, dice)
    return [_draw(a + b, 64, dice) for a, b in zip(groups[::2], groups[1::2], strict=False)]


def _imbalanced(pictures: Pictures, dice: Dice) -> list[Pictures]:
    groups = _classes(pictures, dice)
    streams: list[Pictures] = []
    for common in sorted(groups, key=lambda group: -min(len(group), 60))[:3]:
        many = _draw(common, 60, dice)
        each = max(1, len(many) // 20)
        few = [p for group in groups if group is not common for p in _draw(group, each, dice)]
        streams.append(_draw(many + few, len(many + few), dice))
    return streams


def _sorted(pictures: Pictures, dice: Dice) -> list[Pictures]:
    return [sorted(_draw(pictures, 256, dice), key=lambda picture: str(picture.label))]


def _folders(size: int, total: int = 170) -> Callable[[Pictures, Dice], list[Pictures]]:
    return lambda pictures, dice: batched(_draw(pictures, total, dice), size)


def _ten_times(pictures: Pictures, dice: Dice) -> list[Pictures]:
    return [_draw(pictures, 16, dice) * 10]


@dataclass(frozen=True)
class Kind:
    streams: Callable[[Pictures, Dice], list[Pictures]]
    settings: Mapping[str, object] = field(default_factory=dict)
    with_own_source: bool = False
    then_other_domains: bool = False


KINDS = {
    "one-class": Kind(_one_class),
    "two-classes": Kind(_two_classes),
    "imbalanced": Kind(_imbalanced),
    "sorted": Kind(_sorted),
    "folders-of-2": Kind(_folders(2)),
    "folders-of-5": Kind(_folders(5)),
    "folders-of-20": Kind(_folders(20)),
    "batch-size-1": Kind(_folders(170), {"batch_size": 1}),
    "own-domain": Kind(_folders(256, 256), with_own_source=True),
    "four-domains": Kind(_folders(96, 96), then_other_domains=True),
    "ten-times": Kind(_ten_times),
}
_FROM_EACH_OTHER_DOMAIN = 56


def _marks(
    cache: RunCache,
    kind_name: str,
    method: str,
    domains: Mapping[str, TargetSet],
    samples: Mapping[str, TargetSet],
) -> list[Mark]:
    kind, marks = KINDS[kind_name], []
    starts_from_a_source = kind.with_own_source or kind.then_other_domains
    for name, target in (domains if starts_from_a_source else {**domains, **samples}).items():
        dice = Dice([cache.settings.seed, *f"{kind_name} {name}".encode()])
        streams = kind.streams(target.pictures, dice)
        if kind.then_other_domains:
            others = [_draw(s.pictures, _FROM_EACH_OTHER_DOMAIN, dice) for s in samples.values()]
            streams = [[picture for part in streams + others for picture in part]]
        sets = [
            TargetSet(tuple(stream)) if kind.with_own_source else subset(target, stream)
            for stream in streams
        ]
        settings = {"method": method, "order": "as-given", **kind.settings}
        marks += cache.marks(f"{kind_name}, {name}", sets, **settings)
    return marks


def table(
    cache: RunCache,
    domains: Mapping[str, TargetSet],
    samples: Mapping[str, TargetSet],
    method: str,
    kinds: Sequence[str],
) -> str:
    """Gains over the frozen models, and whether each kind meets the floor."""
    names, rows, pooled = [*domains, *samples], [], []
    for kind in kinds:
        marks = _marks(cache, kind, method, domains, samples)
        parts = [[mark for mark in marks if mark.file.startswith(f"{name}/")] for name in names]
        scores = [tables.score(part) if part else None for part in parts]
        pooled.append(whole := tables.score(marks))
        holds = whole.gain >= -1 and all(s.gain >= -s.interval for s in scores if s)
        gains = [s.gain_text if s else "" for s in scores]
        rows.append([kind, whole.count, whole, *gains, "met" if holds else "MISSED"])
    overall = tables.mean(pooled)
    rows.append(["mean of kinds", overall.count, overall, *[""] * (len(names) + 1)])
    return tables.markdown([method, "predictions", "pooled", *names, "floor"], rows)


def short_table(
    cache: RunCache,
    domains: Mapping[str, TargetSet],
    methods: Sequence[str],
    lengths: Sequence[int],
) -> str:
    """How quickly each method helps: the first pictures of one shuffled stream of each domain."""
    rows = []
    for method in methods:
        runs = [
            cache.marks(f"short, {name}", [target], method=method, limit=max(lengths))
            for name, target in domains.items()
        ]
        for length in lengths:
            scores = [tables.score(marks[:length]) for marks in runs]
            rows.append([method, length, *scores, tables.mean(scores)])
    return tables.markdown(["method", "pictures", *domains, "mean"], rows)
