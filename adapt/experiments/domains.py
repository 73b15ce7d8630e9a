"""The domains of a benchmark, and the fixed fifth of each on which settings may be chosen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from adapt.data import catalogue
from adapt.data.picture import Picture
from adapt.data.target import TargetSet, read_target
from adapt.errors import Refusal
from adapt.models.pack import Pack

HUB_PACS = "pacs"


def read_domains(data: str, pack: Pack, only: Sequence[str] | None) -> dict[str, TargetSet]:
    """From a DATA/<domain>/<class>/ tree, or PACS on the Hub."""
    if Path(data).is_dir():
        found = sorted(p.name for p in Path(data).glob("[!._]*") if p.is_dir())
        sets = {name: read_target(Path(data, name), pack.classes) for name in only or found}
    elif data == HUB_PACS:
        names = only or catalogue.PACS_DOMAINS
        sets = {name: catalogue.named_target(f"pacs:{name}", pack.classes) for name in names}
    else:
        raise Refusal(f"'{data}' is neither a folder of domains nor '{HUB_PACS}'.")
    if not sets:
        raise Refusal(f"{data} has no domain folders: lay it out as DATA/<domain>/<class>/.")
    return {name: _labelled(name, target) for name, target in sets.items()}


def sample_domains(pack: Pack) -> dict[str, TargetSet]:
    """Those that have any of the pack's classes."""
    sets = {
        n: catalogue.named_target(f"sample:{n}", pack.classes) for n in catalogue.SAMPLE_DOMAINS
    }
    return {n: _labelled(n, s) for n, s in sets.items() if any(p.label for p in s.pictures)}


def _labelled(name: str, target: TargetSet) -> TargetSet:
    """Each file's name starts with its domain, so that streams can mix domains."""
    pictures = [replace(p, file=f"{name}/{p.file}") for p in target.pictures if p.label]
    if not pictures:
        raise Refusal(f"No picture of the domain {name} has one of the pack's classes.")
    return TargetSet(tuple(pictures), (), (name,))


def subset(target: TargetSet, pictures: Sequence[Picture]) -> TargetSet:
    return replace(target, pictures=tuple(pictures))


def tuning_fifth(target: TargetSet) -> TargetSet:
    return subset(target, target.pictures[::5])


def held_out(target: TargetSet) -> TargetSet:
    return subset(target, [p for index, p in enumerate(target.pictures) if index % 5])
