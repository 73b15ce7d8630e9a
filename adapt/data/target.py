"""The one reader: an image, a folder or a zip to a set of labelled or unlabelled pictures."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PIL import Image

from adapt import limits
from adapt.data import entries as containers
from adapt.data import images
from adapt.data.entries import Entry
from adapt.data.label_lists import may_be_list, read_lists
from adapt.data.layout import ALL_DOMAINS, Layout
from adapt.data.names import Vocabulary, fold, some_of
from adapt.data.outputs import without_outputs
from adapt.data.picture import Picture, picture_of, read_picture
from adapt.errors import Refusal

DECODERS = min(8, os.cpu_count() or 1)


type Item = str | os.PathLike[str] | Image.Image
type Progress = Callable[[int, int], None]  # files read, and in all; it may raise to stop reading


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
    domains: tuple[str, ...] = ()  # the choices, if it is one of several

    @property
    def unknown_labels(self) -> dict[str, int]:
        return dict(Counter(p.unknown_label for p in self.pictures if p.unknown_label))

    def relabelled(self, mapping: Mapping[str, str], classes: Sequence[str]) -> "TargetSet":
        """With labels that are none of the classes mapped to ones that are."""
        known, renamed = Vocabulary(classes), {}
        for written, name in mapping.items():
            if fold(written) not in map(fold, self.unknown_labels):
                raise Refusal(f"This set has no folder or label '{written}' left to map.")
            renamed[fold(written)] = known.find(name)
            if not known.find(name):
                raise Refusal(f"'{name}' is not one of the classes {some_of(classes)}.")
        pictures = (
            replace(picture, label=label, unknown_label=None)
            if (label := renamed.get(fold(picture.unknown_label or "")))
            else picture
            for picture in self.pictures
        )
        return replace(self, pictures=tuple(pictures))

    def scored_on(self, classes: Collection[str]) -> "TargetSet":
        """Any other label no longer counts."""
        pictures = (
            replace(p, label=None, unknown_label=p.label)
            if p.label and p.label not in classes
            else p
            for p in self.pictures
        )
        return replace(self, pictures=tuple(pictures))


def read_target(
    path: str | Path,
    classes: Sequence[str],
    domain: str | None = None,
    side: int = images.LONGEST_SIDE,
    progress: Progress | None = None,
) -> TargetSet:
    """`side` is the most pixels to keep along each side of a picture."""
    path = Path(os.path.abspath(os.path.expanduser(path)))
    # In DOMAIN/CLASS/..., the domain's name lies above the path that was given.
    folder = path if path.is_dir() else path.parent
    above = (folder.parent.name,) if Vocabulary(classes).find(folder.name) else ()
    if not containers.is_container(path):
        return TargetSet((_read_single(containers.single_entry(path), side),), (), above)
    with containers.listed(path) as listed:
        if not (entries := without_outputs(listed)):
            raise Refusal(f"{path.name} is empty: it holds no pictures.")
        name = path.name if path.is_dir() else path.stem
        target = read_entries(entries, name, classes, domain, side, progress)
    return replace(target, folder_names=above + target.folder_names)


def read_entries(
    entries: Sequence[Entry],
    name: str,
    classes: Sequence[str],
    domain: str | None = None,
    side: int = images.LONGEST_SIDE,
    progress: Progress | None = None,
) -> TargetSet:
    vocabulary = Vocabulary(classes)
    # Stray files, such as a README beside the class folders, say nothing about the layout.
    named_as_pictures = [entry for entry in entries if entry.suffix in images.SUFFIXES]
    layout = Layout(entries, named_as_pictures or entries, name, vocabulary)
    chosen = layout.select(entries, domain)
    _check_limits(chosen)
    listing, folders = read_lists(entries, layout.label, vocabulary)
    position = {path: index for index, path in enumerate(listing.labels)}
    chosen = sorted(
        (entry for entry in chosen if entry.path not in listing.read),
        key=lambda entry: position.get(entry.path, len(position)),
    )
    target = _sorted_out(_read_all(chosen, side, progress), name)
    pictures = []
    for picture in target.pictures:
        written = listing.labels.get(picture.file) or folders.get(picture.file)
        label = vocabulary.find(written) if written else _wordnet_label(picture.file, vocabulary)
        pictures.append(replace(picture, label=label, unknown_label=None if label else written))
    skipped = (*target.skipped, *(Skipped(*each) for each in listing.skipped))
    domains = (*layout.domains, ALL_DOMAINS) if layout.domains else ()
    return TargetSet(tuple(pictures), skipped, layout.names(chosen), domains=domains)


def read_items(items: Sequence[Item], classes: Sequence[str], side: int) -> TargetSet:
    """Pictures given one by one. A path is labelled by its folder, and an image is numbered."""
    if strays := [item for item in items if not isinstance(item, str | os.PathLike | Image.Image)]:
        raise Refusal(f"Give paths or PIL images, not {type(strays[0]).__name__}.")
    limits.PICTURES.check(len(items), f"This list, with {len(items):,} pictures,")
    paths = {
        index: Path(item).expanduser().absolute()
        for index, item in enumerate(items)
        if not isinstance(item, Image.Image)
    }
    for path in paths.values():
        if containers.is_container(path):
            raise Refusal(f"{path} is a folder or a zip: give it by itself, not in a list.")
    entries = [containers.file_entry(path, str(items[index])) for index, path in paths.items()]
    _check_limits(entries)
    from_files = dict(zip(paths, _read_all(entries, side, None), strict=True))
    vocabulary, results = Vocabulary(classes), []
    for index, item in enumerate(items):
        if isinstance(item, Image.Image):
            result: Picture | Skipped = picture_of(str(index), images.prepared(item, side), side)
        elif isinstance(result := from_files[index], Picture):
            label = vocabulary.find(paths[index].parent.name)
            result = replace(result, label=label or _wordnet_label(result.file, vocabulary))
        results.append(result)
    above = {p.parent.parent.name for p in paths.values() if vocabulary.find(p.parent.name)}
    return replace(_sorted_out(results, "this list"), folder_names=tuple(sorted(above)))


def _wordnet_label(file: str, classes: Vocabulary) -> str | None:
    """ImageNet's own files start with the id of their class."""
    found = re.match(r"n\d{8}(?=_)", Path(file).name)
    return classes.find(found[0]) if found else None


def _check_limits(entries: Sequence[Entry]) -> None:
    """From the listing alone, before anything is unpacked or decoded."""
    counted = [entry for entry in entries if not entry.is_video]
    count = sum(not may_be_list(entry) for entry in counted)
    gigabytes = sum(entry.size for entry in counted) / 1e9
    limits.PICTURES.check(count, f"This set, with {count:,} pictures,")
    limits.UNPACKED.check(gigabytes, f"This set, with {gigabytes:,.2f} GB,")


def _read_single(entry: Entry, side: int) -> Picture:
    _check_limits([entry])
    try:
        return read_picture(entry, side)
    except Refusal as reason:
        cause = "it is a video, not a picture" if entry.is_video else str(reason).rstrip(".")
        raise Refusal(f"Cannot use {entry.path}: {cause}.") from None


def _read_all(
    entries: Sequence[Entry], side: int, progress: Progress | None
) -> list[Picture | Skipped]:
    decoders, results = ThreadPoolExecutor(DECODERS), []
    try:
        for result in decoders.map(partial(_read_or_skip, side=side), entries):
            results.append(result)
            if progress:
                progress(len(results), len(entries))
    finally:
        decoders.shutdown(cancel_futures=True)
    return results


def _read_or_skip(entry: Entry, side: int) -> Picture | Skipped:
    try:
        return read_picture(entry, side)
    except Refusal as reason:
        return Skipped(entry.path, "a video" if entry.is_video else str(reason))


def _sorted_out(results: Sequence[Picture | Skipped], name: str) -> TargetSet:
    pictures = tuple(result for result in results if isinstance(result, Picture))
    skipped = tuple(result for result in results if isinstance(result, Skipped))
    if not pictures:
        example = f" ({skipped[0].file}: {skipped[0].reason})" if skipped else ""
        raise Refusal(f"There is no readable picture in {name}{example}.")
    return TargetSet(pictures, skipped)
