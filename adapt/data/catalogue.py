"""Target sets that have a name: the bundled samples, and PACS on the Hub."""

import functools
from dataclasses import replace
from pathlib import Path

from adapt.data.hub_sets import PACS
from adapt.data.images import LONGEST_SIDE
from adapt.data.picture import Picture
from adapt.data.target import TargetSet, read_target
from adapt.errors import Refusal
from adapt.paths import ASSETS

SAMPLES = ASSETS / "samples"
DRAWN_DOMAINS = ("doodle", "emoji", "clipart")
SAMPLE_DOMAINS = (*DRAWN_DOMAINS, "photograph")

NAMES = (*(f"sample:{d}" for d in SAMPLE_DOMAINS), *(f"pacs:{d}" for d in PACS.domains))


def open_target(
    path: str | Path, classes: tuple[str, ...], domain: str | None = None, side: int = LONGEST_SIDE
) -> TargetSet:
    """An image, a folder, a zip, or a name such as sample:doodle. Not for a visitor's text."""
    if isinstance(path, str) and path.startswith(("sample:", "pacs:")):
        return named_target(path, classes)  # none of their pictures is larger than is kept
    return read_target(path, classes, domain, side)


@functools.lru_cache(len(NAMES))
def named_target(name: str, classes: tuple[str, ...]) -> TargetSet:
    if name not in NAMES:
        raise Refusal(f"There is no set '{name}': choose from {', '.join(NAMES)}.")
    collection, domain = name.split(":")
    if collection == "sample":
        return replace(read_target(SAMPLES / domain, classes), name=name)
    return replace(PACS.read(domain, classes), name=name)


def showcase(classes: tuple[str, ...]) -> dict[str, Picture]:
    """One sample picture of each class and style, emoji first, by their path."""
    chosen: dict[str, Picture] = {}
    for domain in sorted(SAMPLE_DOMAINS, key=lambda name: name != "emoji"):
        pictures = named_target(f"sample:{domain}", classes).pictures
        firsts = {picture.label: picture for picture in reversed(pictures)}
        chosen |= {f"{domain}/{p.file}": p for p in reversed(firsts.values())}
    return chosen
