"""The domains of a benchmark, and the fixed fifth of each on which settings may be chosen."""

from collections.abc import Sequence
from dataclasses import replace

from adapt.data import catalogue
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.data.tree import Tree, named_after
from adapt.errors import Refusal
from adapt.models.model_set import ModelSet


def read_domains(data: str, pack: ModelSet, only: Sequence[str] | None) -> dict[str, TargetSet]:
    tree = Tree(data)
    return {name: labelled(tree.read(name, pack.classes, pack.side)) for name in tree.domains(only)}


def sample_domains(pack: ModelSet) -> dict[str, TargetSet]:
    """Those that have any of the pack's classes."""
    sets = {n: catalogue.named_target(f"sample:{n}", pack.classes) for n in catalogue.DRAWN_DOMAINS}
    return {
        name: labelled(named_after(name, target))
        for name, target in sets.items()
        if any(picture.label for picture in target.pictures)
    }


def labelled(target: TargetSet) -> TargetSet:
    if not (pictures := [picture for picture in target.pictures if picture.label]):
        domain = target.folder_names[0]
        raise Refusal(f"No picture of the domain {domain} has one of the pack's classes.")
    return replace(target, pictures=tuple(pictures), skipped=())


def subset(target: TargetSet, pictures: Sequence[Picture]) -> TargetSet:
    return replace(target, pictures=tuple(pictures))


def tuning_fifth(target: TargetSet) -> TargetSet:
    return subset(target, target.pictures[::5])


def held_out(target: TargetSet) -> TargetSet:
    return subset(target, [p for index, p in enumerate(target.pictures) if index % 5])
