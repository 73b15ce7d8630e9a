"""Files are written whole or not at all."""

import os
from collections.abc import Mapping
from pathlib import Path

from adapt.errors import Refusal


def check_is_free(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise Refusal(f"{out} already exists, and nothing is overwritten: choose another --out.")


def write_whole(path: Path, data: bytes) -> None:
    write_together({path: data})


def write_together(files: Mapping[Path, bytes]) -> None:
    """None replaces its old version before all are on the disk."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.part") for path in files}
    try:
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # some file systems report a full disk only now
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:  # which names the draft, or no file at all
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()
