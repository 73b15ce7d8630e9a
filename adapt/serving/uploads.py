"""Reading what a visitor has uploaded: one file, and never a folder, which would be everyone's."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from adapt.data.target import TargetSet, read_target
from adapt.errors import Refusal
from adapt.models.pack import Pack

_readers = ThreadPoolExecutor(2, "read")  # bounds the memory that visitors' decoding can take


def uploaded_file(path: str | None) -> Path:
    if not path or not Path(path).is_file():
        raise Refusal("The server no longer has that upload: send it again.")
    return Path(path)


class Reading:
    """A set that is being read in the background."""

    def __init__(self, upload: str | None, pack: Pack, domain: str | None = None) -> None:
        self.done, self.total, self._is_cancelled = 0, 0, False
        self.future: Future[TargetSet] = _readers.submit(self._read, upload, pack, domain)

    def cancel(self) -> None:
        self._is_cancelled = True
        self.future.cancel()

    def _read(self, upload: str | None, pack: Pack, domain: str | None) -> TargetSet:
        return read_target(uploaded_file(upload), pack.classes, domain, pack.side, self._count)

    def _count(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        if self._is_cancelled:
            raise Refusal("Reading was stopped.")
