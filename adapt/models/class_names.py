"""The classes of a stock model: its own names, or else ImageNet's with their synonyms."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence

from adapt.data.names import Classes, fold

_LONGEST = 80  # letters


def class_names(count: int, ids: Sequence[str] | None, descriptions: Mapping[str, str]) -> Classes:
    if ids:
        return _named(ids, [[descriptions.get(each, each)] for each in ids])
    return _usual(count)


@functools.cache
def _usual(count: int) -> Classes:
    from timm.data import ImageNetInfo, infer_imagenet_subset  # slow to import

    if not (subset := infer_imagenet_subset({"num_classes": count})):
        return _named([str(n) for n in range(count)], [[f"class {n}"] for n in range(count)])
    ids, lemmas = (info := ImageNetInfo(subset)).label_names(), info.label_name_to_description
    return _named(ids, [lemmas(each).split(", ") for each in ids])


def _named(ids: Sequence[str], synonyms: Sequence[Sequence[str]]) -> Classes:
    """A word that could mean two classes, such as crane, means neither."""
    firsts = [words[0][:_LONGEST] for words in synonyms]
    taken = Counter(map(fold, firsts))
    names = [
        first if taken[fold(first)] == 1 else f"{first} ({own[:12] if own != first else number})"
        for number, (first, own) in enumerate(zip(firsts, ids, strict=True))
    ]
    meanings = Counter(word for words in synonyms for word in {*map(fold, words)})
    aliases = {
        word: name
        for name, own, words in zip(names, ids, synonyms, strict=True)
        for word in (own, *words, ", ".join(words))
        if meanings[fold(word)] <= 1
    }
    return Classes(names).known_as(aliases)
