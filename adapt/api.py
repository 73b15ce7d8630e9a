"""The Python API."""

__lazy_modules__ = ["adapt.run"]  # PyTorch takes seconds to import, and a refusal should not wait

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from adapt.data.catalogue import open_target
from adapt.data.target import Item, read_items
from adapt.models.pack import open_pack
from adapt.result import Result
from adapt.run import Run
from adapt.settings import parse


def start(path: Item | Iterable[Item], **settings: Any) -> Run:
    """A run to iterate batch by batch: on a file, a folder, a PIL image, or a list of pictures."""
    if isinstance(path, str | os.PathLike):
        parsed = parse(settings)
        pack = open_pack(parsed.pack)
        name = path if isinstance(path, str) else Path(path)
        target = open_target(name, pack.classes, parsed.domain, pack.side)
    else:
        parsed = parse({"order": "as-given"} | settings)  # so that the answers line up with a list
        pack = open_pack(parsed.pack)
        items = list(path) if isinstance(path, Iterable) else [path]
        target = read_items(items, pack.classes, pack.side)
    return Run(target, parsed, pack)


def classify(path: Item | Iterable[Item], **settings: Any) -> Result:
    """The whole run at once."""
    return start(path, **settings).finish()
