"""A data set of several domains: a DATA/<domain>/<class>/ folder, or a name on the Hub."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from adapt.data.hub_sets import HUB_SETS
from adapt.data.images import SUFFIXES
from adapt.data.names import Vocabulary
from adapt.data.target import TargetSet, read_target
from adapt.errors import Refusal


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
        """Of any of these domains. Dog, dog and dogs are one class."""
        if not self._is_folder:
            return tuple(HUB_SETS[self.data].labels())
        written = {name for domain in domains for name in _folders(Path(self.data, domain))}
        classes: list[str] = []
        for name in sorted(written, key=lambda name: (len(name), name.swapcase())):
            if not Vocabulary(classes).find(name):
                classes.append(name)
        return tuple(sorted(classes, key=str.casefold))

    def read(self, domain: str, classes: Sequence[str]) -> TargetSet:
        """Each file's name starts with its domain, so that streams can mix domains."""
        if self._is_folder:
            target = read_target(Path(self.data, domain), classes)
        else:
            target = HUB_SETS[self.data].read(domain, classes)
        return named_after(domain, target)

    @property
    def _is_folder(self) -> bool:
        return Path(self.data).is_dir()


def named_after(domain: str, target: TargetSet) -> TargetSet:
    pictures = tuple(replace(p, file=f"{domain}/{p.file}") for p in target.pictures)
    return TargetSet(pictures, target.skipped, (domain,))


def _folders(parent: Path) -> list[str]:
    """Those that hold a picture, at any depth."""
    return sorted(
        folder.name
        for folder in parent.iterdir()
        if not folder.name.startswith((".", "__"))
        and any(file.suffix.lower() in SUFFIXES for file in folder.rglob("[!.]*"))
    )
