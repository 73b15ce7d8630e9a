"""Target sets that have a name: the bundled samples, and PACS on the Hub."""

import functools
import io
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from adapt import hub
from adapt.data.entries import Entry
from adapt.data.picture import Picture
from adapt.data.target import TargetSet, read_entries, read_target
from adapt.errors import Refusal
from adapt.paths import ASSETS

SAMPLES = ASSETS / "samples"
SAMPLE_DOMAINS = ("doodle", "emoji", "clipart")
PACS_DOMAINS = ("photo", "art_painting", "cartoon", "sketch")
PACS_REPOSITORY = "flwrlabs/pacs"
_PACS_REVISION = "394113073258ead631f617d2e13bb377c0715c4b"
_PACS_FILE = "data/train-00000-of-00001.parquet"
# The order of this data set's label column, which need not be any pack's.
_PACS_LABELS = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")

NAMES = (*(f"sample:{d}" for d in SAMPLE_DOMAINS), *(f"pacs:{d}" for d in PACS_DOMAINS))


def open_target(path: str | Path, classes: tuple[str, ...], domain: str | None = None) -> TargetSet:
    """An image, a folder, a zip, or a name such as sample:doodle. Not for a visitor's text."""
    if isinstance(path, str) and path.startswith(("sample:", "pacs:")):
        return named_target(path, classes)
    return read_target(path, classes, domain)


@functools.lru_cache(len(NAMES))
def named_target(name: str, classes: tuple[str, ...]) -> TargetSet:
    if name not in NAMES:
        raise Refusal(f"There is no set '{name}': choose from {', '.join(NAMES)}.")
    collection, domain = name.split(":")
    if collection == "sample":
        return replace(read_target(SAMPLES / domain, classes), name=name)
    return replace(_read_pacs(domain, classes), name=name)


def showcase(classes: tuple[str, ...]) -> dict[str, Picture]:
    """One sample picture of each class and style, emoji first, by their path."""
    chosen: dict[str, Picture] = {}
    for domain in sorted(SAMPLE_DOMAINS, key=lambda name: name != "emoji"):
        pictures = named_target(f"sample:{domain}", classes).pictures
        firsts = {picture.label: picture for picture in reversed(pictures)}
        chosen |= {f"{domain}/{p.file}": p for p in reversed(firsts.values())}
    return chosen


def _read_pacs(domain: str, classes: Sequence[str]) -> TargetSet:
    import pyarrow.parquet  # slow to import, and needed only here

    path = hub.download(PACS_REPOSITORY, _PACS_FILE, _PACS_REVISION, repo_type="dataset")
    entries = []
    rows = pyarrow.parquet.read_table(path, filters=[("domain", "=", domain)]).to_pylist()
    for number, row in enumerate(rows):
        data, name = row["image"]["bytes"], row["image"]["path"] or f"{number:05}"
        file = f"{_PACS_LABELS[row['label']]}/{name}"
        entries.append(Entry(file, len(data), partial(io.BytesIO, data)))
    return read_entries(sorted(entries, key=lambda entry: entry.path), domain, classes)
