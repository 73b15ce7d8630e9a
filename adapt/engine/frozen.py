"""The frozen models' answers, computed once for each model and picture."""

import hashlib
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from adapt.data.picture import Picture
from adapt.models.source import Classifier

_KEPT, _ROW = 50e6, 220  # bytes: in all, and of a row beside its answer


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
        self, models: Sequence[Classifier], pictures: Sequence[Picture], images: Tensor
    ) -> np.ndarray:
        """S × N × C. `images` are the pictures, ready for the models."""
        return np.stack([self._probabilities(model, pictures, images) for model in models])

    @torch.no_grad()
    def _probabilities(
        self, model: Classifier, pictures: Sequence[Picture], images: Tensor
    ) -> np.ndarray:
        size = f" of {len(pictures)}" if self._is_exact else ""
        identity = hashlib.sha256(model.identity.encode()).hexdigest()[:32]
        keys = [f"{identity}{picture.digest} {picture.aspect:.4f}{size}" for picture in pictures]
        query = f"SELECT * FROM answers WHERE key IN ({','.join('?' * len(keys))})"
        with self._lock:
            known = dict(self._table.execute(query, keys))
        if missing := {key: index for index, key in enumerate(keys) if key not in known}:
            needed = list(range(len(keys)) if self._is_exact else missing.values())
            rows = model.logits(images[needed]).softmax(1).cpu().numpy()
            new = {keys[index]: row.tobytes() for index, row in zip(needed, rows, strict=True)}
            with self._lock, self._table as table:
                table.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", new.items())
                newest = "(SELECT MAX(rowid) FROM answers)"
                kept = int(_KEPT / (_ROW + rows[0].nbytes))
                table.execute(f"DELETE FROM answers WHERE rowid <= {newest} - ?", [kept])
            known |= new
        return np.stack([np.frombuffer(known[key], np.float32) for key in keys])


SHARED = Answers()
