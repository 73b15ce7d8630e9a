"""The frozen models' answers, computed once for each model and picture."""

import functools
import hashlib
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from adapt.data.picture import Picture
from adapt.methods import FROZEN
from adapt.models.networks import Model

_KEPT = 200_000  # answers; about 50 MB


class Answers:
    """Kept in memory, or in a file that benchmarks can resume from.

    The last digits of an answer depend on the size of its batch. In memory, where visitors share
    them, answers are therefore kept by that size too, and no run can change another's result.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._lock, self._is_exact = threading.Lock(), path is None
        self._table = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
        self._table.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT UNIQUE, answer BLOB)")

    def votes(
        self, models: Sequence[Model], kind: str, pictures: Sequence[Picture], images: Tensor
    ) -> np.ndarray:
        """S × N × C. `images` are the pictures, ready for the models."""
        return np.stack([self._probabilities(model, kind, pictures, images) for model in models])

    def _probabilities(
        self, model: Model, kind: str, pictures: Sequence[Picture], images: Tensor
    ) -> np.ndarray:
        size = f" of {len(pictures)}" if self._is_exact else ""
        keys = [_identity(model) + picture.digest + size for picture in pictures]
        query = f"SELECT * FROM answers WHERE key IN ({','.join('?' * len(keys))})"
        with self._lock:
            known = dict(self._table.execute(query, keys))
        if missing := {key: index for index, key in enumerate(keys) if key not in known}:
            needed = list(range(len(keys)) if self._is_exact else missing.values())
            rows = FROZEN[kind].step([model], images[needed]).probabilities.cpu().numpy()
            new = {keys[index]: row.tobytes() for index, row in zip(needed, rows, strict=True)}
            with self._lock, self._table as table:
                table.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", new.items())
                newest = "(SELECT MAX(rowid) FROM answers)"
                table.execute(f"DELETE FROM answers WHERE rowid <= {newest} - ?", [_KEPT])
            known |= new
        return np.stack([np.frombuffer(known[key], np.float32) for key in keys])


@functools.lru_cache(64)
def _identity(model: Model) -> str:
    described = f"{model.fingerprint} {model.backend.describe()}"
    return hashlib.sha256(described.encode()).hexdigest()[:32]


SHARED = Answers()
