"""The Python API."""

from pathlib import Path
from typing import Any

from adapt.models.pack import open_pack
from adapt.result import Result
from adapt.run import Run, open_target
from adapt.settings import parse


def start(path: str | Path, **settings: Any) -> Run:
    """A run on an image, a folder or a zip, to iterate batch by batch."""
    parsed = parse(settings)
    pack = open_pack(parsed.pack)
    return Run(open_target(path, pack, parsed.domain), parsed, pack)


def classify(path: str | Path, **settings: Any) -> Result:
    """The whole run at once."""
    return start(path, **settings).finish()
