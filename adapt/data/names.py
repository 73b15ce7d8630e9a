"""Matching names as people write them to the names in a pack."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

_IRREGULAR = {"people": "person", "men": "man", "women": "woman", "children": "child"}
_PLURAL_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"))


def fold(name: str) -> str:
    """Without letter case, spaces and separators."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def some_of(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


class Classes(tuple[str, ...]):
    """Class names that go by other names too, such as synonyms and WordNet ids."""

    aliases: Mapping[str, str] = {}

    def known_as(self, aliases: Mapping[str, str]) -> Self:
        self.aliases = {alias: name for alias, name in aliases.items() if name in self}
        return self


class Vocabulary:
    def __init__(self, names: Iterable[str]) -> None:
        aliases = names.aliases if isinstance(names, Classes) else {}
        self._names = {fold(alias): name for alias, name in aliases.items()}
        self._names |= {fold(name): name for name in names}

    def find(self, written: str) -> str | None:
        """The name that `written` spells, or is the English plural of."""
        word = fold(written)
        singulars = [
            word.removesuffix(plural) + singular
            for plural, singular in _PLURAL_ENDINGS
            if word.endswith(plural)
        ]
        forms = [word, *singulars, _IRREGULAR.get(word, word)]
        return next((self._names[form] for form in forms if form in self._names), None)
