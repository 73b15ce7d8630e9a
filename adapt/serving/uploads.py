"""Reading a visitor's pictures in the background."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

from adapt.data.target import Progress, TargetSet, read_target
from adapt.errors import Refusal
from adapt.models.model_set import ModelSet

_readers = ThreadPoolExecutor(2, "read")  # bounds the memory that visitors' decoding can take


class Reading:
    def __init__(self, read: Callable[[Progress], TargetSet]) -> None:
        self.done, self.total, self._is_cancelled = 0, 0, False
        self.future: Future[TargetSet] = _readers.submit(read, self._count)

    @classmethod
    def of(cls, file: Path, pack: ModelSet, domain: str | None) -> Self:
        return cls(partial(read_target, file, pack.classes, domain, pack.side))

    def cancel(self) -> None:
        self._is_cancelled = True
        self.future.cancel()

    def _count(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        if self._is_cancelled:
            raise Refusal("Reading was stopped.")
