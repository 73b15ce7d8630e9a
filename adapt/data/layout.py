"""What the folder names of a set mean: wrappers, domains and classes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from adapt.data.entries import Entry
from adapt.data.names import Vocabulary, fold
from adapt.errors import Refusal

ALL_DOMAINS = "all"


class SeveralDomains(Refusal):
    def __init__(self, domains: Sequence[str], asked: str | None) -> None:
        problem = f"There is no domain '{asked}' here" if asked else "This set has several domains"
        super().__init__(
            f"{problem}: choose the target with --domain from {', '.join(domains)} "
            f"or {ALL_DOMAINS}."
        )
        self.domains = [*domains, ALL_DOMAINS]


@dataclass(frozen=True)
class Place:
    domain: tuple[str, ...]  # the folders between the wrappers and the class folder
    label: str | None  # the class folder, as written


def _shared_start(paths: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return tuple(names[0] for names in levels)


class Layout:
    """Places every entry, by what the folders of the `pictures` among them show."""

    def __init__(
        self, entries: Sequence[Entry], pictures: Sequence[Entry], root: str, classes: Vocabulary
    ) -> None:
        folders = {picture.folders for picture in pictures}
        self._shared = _shared_start(folders)
        self.wrappers = (root, *self._shared)
        self._places = {
            path: self._place(path, len(folders) == 1, classes)
            for path in {entry.folders for entry in entries}
        }
        labels_of = defaultdict(set)
        for place in (self._places[path] for path in folders):
            if place.domain and place.label:
                labels_of["/".join(place.domain)].add(fold(place.label))
        labels = [label for group in labels_of.values() for label in group]
        # Nested albums are not domains: domains hold classes, or repeat each other's folders.
        alike = len(set(labels)) < len(labels) or any(map(classes.find, labels))
        self.domains = sorted(labels_of) if len(labels_of) > 1 and alike else []

    def _place(self, path: tuple[str, ...], is_flat: bool, classes: Vocabulary) -> Place:
        if is_flat and path == self._shared:  # a class folder by itself, or just an album
            return Place((), self.wrappers[-1] if classes.find(self.wrappers[-1]) else None)
        inner = path[len(_shared_start([path, self._shared])) :]
        if not inner:
            return Place((), None)
        depths = [depth for depth, name in enumerate(inner) if classes.find(name)]
        depth = depths[-1] if depths else len(inner) - 1
        return Place(inner[:depth], inner[depth])

    def label(self, entry: Entry) -> str | None:
        return self._places[entry.folders].label

    def select(self, pictures: Sequence[Entry], domain: str | None) -> list[Entry]:
        if not self.domains:
            if domain and fold(domain) not in map(fold, (ALL_DOMAINS, *self.names(pictures))):
                raise Refusal(f"There is no domain '{domain}' here: this set has only one.")
            return list(pictures)
        chosen = Vocabulary([ALL_DOMAINS, *self.domains]).find(domain or "")
        if chosen is None:
            raise SeveralDomains(self.domains, domain)
        if chosen not in self.domains:
            return list(pictures)
        return [p for p in pictures if "/".join(self._places[p.folders].domain) == chosen]

    def names(self, pictures: Sequence[Entry]) -> tuple[str, ...]:
        """The folder names that may say which domain these pictures are from."""
        places = {self._places[picture.folders] for picture in pictures}
        inner = {name for place in places for name in (*place.domain, place.label) if name}
        return (*self.wrappers, *sorted(inner))
