"""A data set of several domains: a DATA/<domain>/<class>/ folder, or a name on the Hub."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from adapt.data.hub_sets import HUB_SETS
from adapt.data.images import LONGEST_SIDE, SUFFIXES
from adapt.data.layout import ALL_DOMAINS
from adapt.data.names import Vocabulary, fold
from adapt.data.target import TargetSet, read_target
from adapt.errors import Refusal

_SPLITS = {
    "training": ("train", "training", "trainset"),
    "validation": ("val", "valid", "validation", "crossval", "dev", "valset"),
    "test": ("test", "testing", "testset", "eval"),
}


def split_named(folder: str) -> str | None:
    return next((split for split, names in _SPLITS.items() if fold(folder) in names), None)


def splits_among(folders: Sequence[str]) -> dict[str, str]:
    """By folder. Only beside a training folder is a name such as `test` taken for a split."""
    splits = {name: split for name in folders if (split := split_named(name))}
    return splits if "training" in splits.values() else {}


@dataclass(frozen=True)
class Tree:
    data: str

    def domains(self, only: Sequence[str] | None = None) -> list[str]:
        if self._is_folder:
            found = _folders(Path(self.data))
        elif self.data in HUB_SETS:
            found = list(HUB_SETS[self.data].domains)
        else:
            raise Refusal(f"'{self.data}' is no folder of domains, nor {' or '.join(HUB_SETS)}.")
        if not found:
            raise Refusal(f"{self.data} has no domains: lay it out as DATA/<domain>/<class>/.")
        named = {name: Vocabulary(found).find(name) for name in only or ()}
        if unknown := [name for name, domain in named.items() if not domain]:
            raise Refusal(f"There is no domain '{unknown[0]}': choose from {', '.join(found)}.")
        return list(dict.fromkeys(filter(None, named.values()))) or found

    def classes(self, domains: Sequence[str]) -> tuple[str, ...]:
        """Of any of these domains. Dog and dogs are one, but glass beside glasses are two."""
        if not self._is_folder:
            return tuple(HUB_SETS[self.data].labels())
        siblings = [_folders(part) for domain in domains for part in self._parts(domain)]
        spellings = [set(map(fold, group)) for group in siblings]
        classes: list[str] = []
        for name in sorted({n for group in siblings for n in group}, key=_plainest_first):
            twin = Vocabulary(classes).find(name)
            pair = {fold(name), fold(twin or name)}
            if not twin or (len(pair) == 2 and any(pair <= group for group in spellings)):
                classes.append(name)
        return tuple(sorted(classes, key=str.casefold))

    def holds_domains(self, name: str) -> bool:
        """Whether the folders in it hold the same folders in turn, as domains hold classes."""
        folders = _folders(Path(self.data, name)) if self._is_folder else []
        inner = [frozenset(_folders(Path(self.data, name, folder))) for folder in folders]
        return len(inner) > 1 and len(frozenset.intersection(*inner)) > 1

    def splits(self, domain: str) -> dict[str, str]:
        """A domain's own training, validation and test folders, if it holds nothing else."""
        folders = _folders(Path(self.data, domain)) if self._is_folder else []
        splits = splits_among(folders)
        return splits if len(splits) == len(folders) else {}

    def _parts(self, domain: str) -> list[Path]:
        """The folders that hold its class folders."""
        splits, folder = self.splits(domain), Path(self.data, domain)
        return [folder / name for name in splits if splits[name] == "training"] or [folder]

    def read(self, domain: str, classes: Sequence[str], side: int = LONGEST_SIDE) -> TargetSet:
        """Each file's name starts with its domain, so that streams can mix domains."""
        if self._is_folder:
            every_split = ALL_DOMAINS if self.splits(domain) else None
            target = read_target(Path(self.data, domain), classes, every_split, side)
        else:
            target = HUB_SETS[self.data].read(domain, classes, side)
        return named_after(domain, target)

    @property
    def _is_folder(self) -> bool:
        return Path(self.data).is_dir()


def named_after(domain: str, target: TargetSet) -> TargetSet:
    pictures = tuple(replace(p, file=f"{domain}/{p.file}") for p in target.pictures)
    return TargetSet(pictures, target.skipped, (domain,))


def _plainest_first(name: str) -> tuple[int, str]:
    return len(name), name.swapcase()


def _folders(parent: Path) -> list[str]:
    """Those that hold a picture, at any depth."""
    return sorted(
        folder.name
        for folder in parent.iterdir()
        if not folder.name.startswith((".", "__"))
        and any(file.suffix.lower() in SUFFIXES for file in folder.rglob("[!.]*"))
    )
