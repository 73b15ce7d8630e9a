import os
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    """A process that is killed meanwhile leaves the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.part")
    unfinished.write_bytes(data)
    unfinished.replace(path)
