"""Finished runs on bundled pictures, kept on disk so that each is computed once."""

import contextlib
import hashlib
import importlib.metadata
import json
import logging
import os
import secrets
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from adapt.backend import Backend
from adapt.data.target import TargetSet
from adapt.engine.plan import Plan
from adapt.files import write_whole
from adapt.limits import Limit
from adapt.methods import BUILT_IN
from adapt.methods.outcome import Outcome, Record

LIMIT = Limit("cache_mb", 200, "MB")
_PACKAGE = Path(__file__).parent.parent
_LIBRARIES = ("torch", "numpy", "pillow")
_STATE = ".state"


def _code_version() -> str:
    files = sorted(_PACKAGE.rglob("*.py"))
    versions = " ".join(map(importlib.metadata.version, _LIBRARIES))
    return hashlib.sha256(b"".join([versions.encode(), *map(Path.read_bytes, files)])).hexdigest()


CODE_VERSION = _code_version()  # now, since the files may be edited while this code runs
# A student's method may draw on any file or notebook cell, so its replays end with the process.
_THIS_PROCESS = secrets.token_hex()


def _checksum(tensors: dict[str, torch.Tensor], timings: str) -> str:
    return hashlib.sha256(save(tensors) + timings.encode()).hexdigest()


class Replays:
    def __init__(self, folder: Path | None = None) -> None:
        usual = os.environ.get("SHIFT_LAB_CACHE") or Path.home() / ".cache" / "shift-lab"
        self.folder = (folder or Path(usual)) / "replays"

    def key(self, plan: Plan, target: TargetSet, backend: Backend) -> str:
        code = CODE_VERSION if plan.method in BUILT_IN else _THIS_PROCESS
        pictures = [(p.file, p.label, p.digest) for p in target.pictures]
        described = json.dumps([code, backend.describe(), plan.identity(), pictures])
        return hashlib.sha256(described.encode()).hexdigest()

    def read(self, key: str) -> list[Record] | None:
        try:
            with safe_open(self._path(key), "pt") as file:
                notes = file.metadata() or {}
                stored = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError):  # absent or damaged, and so computed again
            return None
        if notes.get("checksum") != _checksum(stored, notes.get("steps", "")):
            return None
        with contextlib.suppress(OSError):
            self._touch(self._path(key))
        timings, records = json.loads(notes["steps"]), []
        steps: list[dict[str, torch.Tensor]] = [{} for _ in timings]
        for name, tensor in stored.items():
            number, field = name.split(".")
            steps[int(number)][field] = tensor
        for tensors, (seconds, device) in zip(steps, timings, strict=True):
            frozen_votes = tensors.pop("frozen_votes")
            records.append(Record(Outcome(**tensors), frozen_votes, seconds, device))
        return records

    def write(self, key: str, records: Sequence[Record]) -> None:
        tensors = {
            f"{number}.{field}": tensor.contiguous().clone()
            for number, record in enumerate(records)
            for field, tensor in (
                record.outcome.tensors() | {"frozen_votes": record.frozen_votes}
            ).items()
        }
        timings = json.dumps([(record.seconds, record.device) for record in records])
        notes = {"steps": timings, "checksum": _checksum(tensors, timings)}
        self._store(self._path(key), save(tensors, notes))

    def read_state(self, key: str) -> bytes | None:
        with contextlib.suppress(OSError, zlib.error):
            return zlib.decompress(self._path(key).with_suffix(_STATE).read_bytes())
        return None

    def write_state(self, key: str, state: bytes) -> None:
        self._store(self._path(key).with_suffix(_STATE), zlib.compress(state, 1))

    def _store(self, path: Path, data: bytes) -> None:
        try:
            write_whole(path, data)
            self._touch(path)
            self._trim()
        except OSError as error:
            logging.warning("The run could not be kept for replays: %s", error)

    def _touch(self, path: Path) -> None:
        """The least recently used go first. The file system's own clock is too coarse."""
        os.utime(path, ns=(time.time_ns(),) * 2)

    def _trim(self) -> None:
        """States are larger and seldom wanted, so they go before any replay."""
        files = [(path.stat(), path) for path in self.folder.glob("[!.]*")]
        room = LIMIT.value * 1e6
        for status, path in sorted(files, key=lambda f: (f[1].suffix == _STATE, -f[0].st_mtime_ns)):
            if (room := room - status.st_size) < 0:
                path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"
