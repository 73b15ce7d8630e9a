"""The one reader: an image, a folder or a zip to a set of labelled or unlabelled pictures."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from adapt import limits
from adapt.data import entries as containers
from adapt.data import images
from adapt.data.entries import Entry
from adapt.data.label_lists import may_be_list, read_lists
from adapt.data.layout import Layout
from adapt.data.names import Vocabulary, fold
from adapt.data.picture import Picture, read_picture
from adapt.errors import Refusal

DECODERS = min(8, os.cpu_count() or 1)


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str


@dataclass(frozen=True)
class TargetSet:
    pictures: tuple[Picture, ...]  # sorted by path, or in a label list's order
    skipped: tuple[Skipped, ...] = ()
    folder_names: tuple[str, ...] = ()  # any of them may name the domain
    name: str | None = None  # in the catalogue; None for a user's own pictures

    @property
    def unknown_labels(self) -> dict[str, int]:
        return dict(Counter(p.unknown_label for p in self.pictures if p.unknown_label))

    def relabelled(self, mapping: Mapping[str, str], classes: Sequence[str]) -> "TargetSet":
        """With labels that are no class of the pack mapped to ones that are."""
        known, renamed = Vocabulary(classes), {}
        for written, name in mapping.items():
            if fold(written) not in map(fold, self.unknown_labels):
                raise Refusal(f"This set has no folder or label '{written}' left to map.")
            renamed[fold(written)] = known.find(name)
            if not known.find(name):
                raise Refusal(f"'{name}' is not one of the classes {', '.join(classes)}.")
        pictures = (
            replace(picture, label=label, unknown_label=None)
            if (label := renamed.get(fold(picture.unknown_label or "")))
            else picture
            for picture in self.pictures
        )
        return replace(self, pictures=tuple(pictures))


def read_target(path: str | Path, classes: Sequence[str], domain: str | None = None) -> TargetSet:
    path = Path(os.path.abspath(path))
    # In DOMAIN/CLASS/..., the domain's name lies above the path that was given.
    folder = path if path.is_dir() else path.parent
    above = (folder.parent.name,) if Vocabulary(classes).find(folder.name) else ()
    if not containers.is_container(path):
        return TargetSet((_read_single(containers.single_entry(path)),), (), above)
    with containers.listed(path) as entries:
        if not entries:
            raise Refusal(f"{path.name} is empty: it holds no pictures.")
        target = read_entries(entries, path.name if path.is_dir() else path.stem, classes, domain)
    return replace(target, folder_names=above + target.folder_names)


def read_entries(
    entries: Sequence[Entry], name: str, classes: Sequence[str], domain: str | None = None
) -> TargetSet:
    vocabulary = Vocabulary(classes)
    # Stray files, such as a README beside the class folders, say nothing about the layout.
    named_as_pictures = [entry for entry in entries if entry.suffix in images.SUFFIXES]
    layout = Layout(entries, named_as_pictures or entries, name, vocabulary)
    chosen = layout.select(entries, domain)
    _check_limits(chosen)
    listing = read_lists([e for e in entries if may_be_list(e)], entries, classes)
    position = {path: index for index, path in enumerate(listing.labels)}
    chosen = sorted(
        (entry for entry in chosen if entry not in listing.lists),
        key=lambda entry: position.get(entry.path, len(position)),
    )
    with ThreadPoolExecutor(DECODERS) as decoders:
        results = list(decoders.map(_read_or_skip, chosen))
    pictures = []
    for entry, result in zip(chosen, results, strict=True):
        if isinstance(result, Picture):
            written = listing.labels.get(entry.path) or layout.label(entry)
            label = vocabulary.find(written) if written else None
            pictures.append(replace(result, label=label, unknown_label=None if label else written))
    skipped = [result for result in results if isinstance(result, Skipped)]
    if not pictures:
        example = f" ({skipped[0].file}: {skipped[0].reason})" if skipped else ""
        raise Refusal(f"There is no readable picture in {name}{example}.")
    skipped += [Skipped(file, f"listed in {by} but not found") for file, by in listing.missing]
    return TargetSet(tuple(pictures), tuple(skipped), layout.names(chosen))


def _check_limits(entries: Sequence[Entry]) -> None:
    """From the listing alone, before anything is unpacked or decoded."""
    counted = [entry for entry in entries if not entry.is_video]
    count = sum(not may_be_list(entry) for entry in counted)
    gigabytes = sum(entry.size for entry in counted) / 1e9
    limits.PICTURES.check(count, f"This set, with {count:,} pictures,")
    limits.UNPACKED.check(gigabytes, f"This set, with {gigabytes:,.2f} GB,")


def _read_single(entry: Entry) -> Picture:
    _check_limits([entry])
    try:
        return read_picture(entry)
    except Refusal as reason:
        cause = "it is a video, not a picture" if entry.is_video else str(reason).rstrip(".")
        raise Refusal(f"Cannot use {entry.path}: {cause}.") from None


def _read_or_skip(entry: Entry) -> Picture | Skipped:
    try:
        return read_picture(entry)
    except Refusal as reason:
        return Skipped(entry.path, "a video" if entry.is_video else str(reason))
