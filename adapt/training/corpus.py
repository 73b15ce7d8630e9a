"""The pictures to train on, with a tenth of each domain held out for validation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adapt.data.picture import Picture
from adapt.data.target import Skipped, TargetSet
from adapt.data.tree import Tree
from adapt.errors import Refusal
from adapt.training.options import Options

_VALIDATION, _LEAST = 0.1, 4


@dataclass(frozen=True)
class Split:
    training: tuple[Picture, ...]
    validation: tuple[Picture, ...]

    @classmethod
    def joined(cls, splits: Sequence["Split"]) -> "Split":
        training = tuple(picture for split in splits for picture in split.training)
        return cls(training, tuple(picture for split in splits for picture in split.validation))


@dataclass(frozen=True)
class Corpus:
    classes: tuple[str, ...]
    labelled: dict[str, Split]
    unlabelled: dict[str, Split]
    skipped: tuple[Skipped, ...]

    def missing_classes(self, domain: str) -> list[str]:
        present = {picture.label for picture in self.labelled[domain].training}
        return [name for name in self.classes if name not in present]

    def digest(self) -> str:
        splits = self.labelled | self.unlabelled
        listed = [
            (name, [(p.digest, p.label) for p in split.training + split.validation])
            for name, split in splits.items()
        ]
        return hashlib.sha256(repr((self.classes, listed)).encode()).hexdigest()


def read_corpus(data: str, options: Options) -> Corpus:
    tree = Tree(data)
    named = [options.adapt_to] if options.adapt_to else options.side_domains
    unlabelled = tree.domains(named) if named else []
    labelled = tree.domains(options.domains)
    if options.domains and {*labelled} & {*unlabelled}:
        raise Refusal("A domain cannot be both labelled and unlabelled.")
    labelled = [name for name in labelled if name not in unlabelled]
    classes = tree.classes(labelled)
    if len(classes) < 2:
        raise Refusal(
            f"Training needs two classes or more, and {data} has {len(classes)} in its labelled "
            "domains: lay it out as DATA/<domain>/<class>/<picture>."
        )
    if too_long := [name for name in (*classes, *labelled, *unlabelled) if len(name) > 100]:
        raise Refusal(f"The name '{too_long[0][:40]}…' is longer than 100 characters.")
    sets = {name: tree.read(name, classes) for name in labelled + unlabelled}
    skipped = [
        replace(skipped, file=f"{name}/{skipped.file}")
        for name, target in sets.items()
        for skipped in target.skipped
    ]
    for name in labelled:
        skipped += [
            Skipped(p.file, "in no class folder") for p in sets[name].pictures if not p.label
        ]
    return Corpus(
        classes,
        {name: _split(sets[name], options, with_labels=True) for name in labelled},
        {name: _split(sets[name], options, with_labels=False) for name in unlabelled},
        tuple(skipped),
    )


def _split(target: TargetSet, options: Options, with_labels: bool) -> Split:
    """By the pixels: copies of a picture fall on one side, and folder names play no part."""
    if with_labels:
        pictures = [picture for picture in target.pictures if picture.label]
    else:
        pictures = [replace(picture, label=None, unknown_label=None) for picture in target.pictures]
    distinct = sorted({picture.digest for picture in pictures})
    if len(distinct) < _LEAST:
        raise Refusal(
            f"The domain {target.folder_names[0]} has {len(distinct)} different pictures"
            f"{' in class folders' * with_labels}, and training needs {_LEAST} or more."
        )
    drawn = np.random.RandomState(options.seed).permutation(distinct)[: options.limit].tolist()
    held = max(1, round(len(drawn) * _VALIDATION))
    pictures.sort(key=lambda picture: picture.digest)
    training, validation = (
        tuple(picture for picture in pictures if picture.digest in side)
        for side in (set(drawn[held:]), set(drawn[:held]))
    )
    return Split(training, validation)
