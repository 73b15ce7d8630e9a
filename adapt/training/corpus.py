"""The pictures to train on, with some of each domain held out for validation."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from adapt.data.entries import clean_path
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


def read_corpus(
    data: str, options: Options, domains: tuple[str, ...] = (), classes: tuple[str, ...] = ()
) -> Corpus:
    """A pack that is being continued brings its own `domains` and `classes`."""
    tree, listed = Tree(data), _listed_files(options.hold_out) if options.hold_out else None
    named = [options.adapt_to] if options.adapt_to else options.side_domains
    unlabelled = tree.domains(named) if named else []
    labelled = tree.domains(domains or options.domains)
    if options.domains and {*labelled} & {*unlabelled}:
        raise Refusal("A domain cannot be both labelled and unlabelled.")
    labelled = [name for name in labelled if name not in unlabelled]
    classes = classes or tree.classes(labelled)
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
            Skipped(p.file, "of no class of the pack" if p.unknown_label else "in no class folder")
            for p in sets[name].pictures
            if not p.label
        ]
    if listed:
        _refuse_strays(listed, [sets[name] for name in labelled])
    # The tree may write a continued pack's domains in another case.
    names = dict(zip(domains or labelled, labelled, strict=True))
    return Corpus(
        classes,
        {name: _split(sets[folder], options, True, listed) for name, folder in names.items()},
        {name: _split(sets[name], options, False, None) for name in unlabelled},
        tuple(skipped),
    )


def _listed_files(path: str) -> set[str]:
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise Refusal(f"--hold-out {path} cannot be read as UTF-8 text.") from error
    return {_plain(line) for line in lines}


def _refuse_strays(listed: set[str], domains: Sequence[TargetSet]) -> None:
    """A mistyped line would put its picture into training. Other domains' lines do no harm."""
    for domain in domains:
        start = f"{_plain(domain.folder_names[0])}/"
        files = {_plain(picture.file) for picture in domain.pictures}
        if strays := sorted(line for line in listed - files if line.startswith(start)):
            raise Refusal(f"--hold-out lists {strays[0]}, which is no readable picture there.")


def _plain(file: str) -> str:
    return clean_path(file.strip()).casefold()


def _split(
    target: TargetSet, options: Options, with_labels: bool, listed: Collection[str] | None
) -> Split:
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
    if listed is None:
        held = set(drawn[: max(1, round(len(drawn) * _VALIDATION))])
    else:
        held = {picture.digest for picture in pictures if _plain(picture.file) in listed}
    if not held or len(set(drawn) - held) < _LEAST - 1:
        raise Refusal(
            f"--hold-out lists {len(held)} of the {len(distinct)} pictures of "
            f"{target.folder_names[0]}: list some, as <domain>/<class>/<picture>, and leave "
            f"{_LEAST - 1} or more."
        )
    pictures.sort(key=lambda picture: picture.digest)
    training, validation = (
        tuple(picture for picture in pictures if picture.digest in side)
        for side in (set(drawn) - held, held)
    )
    return Split(training, validation)
