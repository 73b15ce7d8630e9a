"""The Python API."""

__lazy_modules__ = ["adapt.run"]  # PyTorch takes seconds to import, and a refusal should not wait

from pathlib import Path
from typing import Any

from adapt.data.catalogue import open_target
from adapt.models.pack import open_pack
from adapt.result import Result
from adapt.run import Run
from adapt.settings import parse


def start(path: str | Path, **settings: Any) -> Run:
    """A run on an image, a folder or a zip, to iterate batch by batch."""
    parsed = parse(settings)
    pack = open_pack(parsed.pack)
    target = open_target(path, pack.classes, parsed.domain)
    return Run(target, parsed, pack)


def classify(path: str | Path, **settings: Any) -> Result:
    """The whole run at once."""
    return start(path, **settings).finish()
