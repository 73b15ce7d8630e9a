"""The pictures to train on, with some of each domain held out for validation."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from adapt.data.entries import clean_path
from adapt.data.images import LONGEST_SIDE
from adapt.data.picture import Picture
from adapt.data.target import Skipped, TargetSet
from adapt.data.tree import Tree, splits_among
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
    notes: tuple[str, ...] = ()  # on what became of split folders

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
    data: str,
    options: Options,
    domains: tuple[str, ...] = (),
    classes: tuple[str, ...] = (),
    size: int | None = None,
) -> Corpus:
    """A pack that is being continued brings its own `domains`, `classes` and `size`."""
    tree, listed = Tree(data), _listed_files(options.hold_out) if options.hold_out else None
    named = [options.adapt_to] if options.adapt_to else options.side_domains
    unlabelled = tree.domains(named) if named else []
    labelled = tree.domains(domains or options.domains)
    if options.domains and {*labelled} & {*unlabelled}:
        raise Refusal("A domain cannot be both labelled and unlabelled.")
    splits = splits_among([name for name in tree.domains() if name not in unlabelled])
    if not (domains or options.domains):
        labelled = [name for name in labelled if splits.get(name, "training") == "training"]
    labelled = [name for name in labelled if name not in unlabelled]
    if nested := [name for name in labelled if name in splits and tree.holds_domains(name)]:
        raise Refusal(
            f"{nested[0]}/ holds domains, not classes: give {Path(data, nested[0])} as DATA."
        )
    classes = classes or tree.classes(labelled)
    if len(classes) < 2:
        raise Refusal(
            f"Training needs two classes or more, and {data} has {len(classes)} in its labelled "
            "domains: lay it out as DATA/<domain>/<class>/<picture>."
        )
    if too_long := [name for name in (*classes, *labelled, *unlabelled) if len(name) > 100]:
        raise Refusal(f"The name '{too_long[0][:40]}…' is longer than 100 characters.")
    side = max(LONGEST_SIDE, size or options.size)
    sets = {name: tree.read(name, classes, side) for name in labelled + unlabelled}
    roles = {f"{d}/{name}/": role for d in sets for name, role in tree.splits(d).items()}
    for name in (name for name in labelled if splits.get(name) == "training"):
        roles |= {f"{other}/": role for other, role in splits.items() if other not in sets}
        beside = [other for other in splits if roles.get(f"{other}/") == "validation"]
        held = tuple(p for other in beside for p in tree.read(other, classes, side).pictures)
        sets[name] = replace(sets[name], pictures=sets[name].pictures + held)
    tests, validations = (
        tuple(folder for folder in roles if roles[folder] == role)
        for role in ("test", "validation")
    )
    for name, target in sets.items():
        kept = tuple(p for p in target.pictures if not p.file.startswith(tests))
        sets[name] = replace(target, pictures=kept)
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

    def held_out(target: TargetSet) -> Collection[str] | None:
        own = {_plain(p.file) for p in target.pictures if p.file.startswith(validations)}
        return listed if listed is not None else own or None

    return Corpus(
        classes,
        {name: _split(sets[f], options, True, held_out(sets[f])) for name, f in names.items()},
        {name: _split(sets[name], options, False, None) for name in unlabelled},
        tuple(skipped),
        (
            *(f"{folder} is a test set, so it is left out." for folder in tests),
            *(f"{folder} is used for validation." for folder in validations if listed is None),
        ),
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
        held = _drawn_for_validation(drawn, {p.digest: p.label for p in pictures})
    else:
        held = {picture.digest for picture in pictures if _plain(picture.file) in listed}
    if listed is not None and (not held or len(set(drawn) - held) < _LEAST - 1):
        holder = "--hold-out" if options.hold_out else "The validation folder"
        raise Refusal(
            f"{holder} lists {len(held)} of the {len(distinct)} pictures of "
            f"{target.folder_names[0]}: list some, as <domain>/<class>/<picture>, and leave "
            f"{_LEAST - 1} or more."
        )
    pictures.sort(key=lambda picture: picture.digest)
    training, validation = (
        tuple(picture for picture in pictures if picture.digest in side)
        for side in (set(drawn) - held, held)
    )
    return Split(training, validation)


def _drawn_for_validation(drawn: Sequence[str], labels: dict[str, str | None]) -> set[str]:
    """A tenth of the digests, but never the last of a class, which could then not be learned."""
    left, held = Counter(labels[digest] for digest in drawn), set[str]()
    for digest in drawn:
        if len(held) < max(1, round(len(drawn) * _VALIDATION)) and left[labels[digest]] > 1:
            left[labels[digest]] -= 1
            held.add(digest)
    return held
