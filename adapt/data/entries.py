"""The files in a folder, a zip or a browser's bundle, in one form. Nothing is unpacked to disk."""

import contextlib
import io
import mimetypes
import os
import posixpath
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from pydantic import NonNegativeInt, TypeAdapter

from adapt import limits
from adapt.errors import Refusal, validating

# The page's folder picker sends this line, a JSON line of [path, size] pairs, then the files.
BUNDLE_SIGNATURE = b"shift-lab-bundle\n"
_BUNDLE_INDEX = TypeAdapter(list[tuple[str, NonNegativeInt]])
_SYSTEM_FILES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir"}
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
# A data set with several domains may hold more files than its target is allowed pictures.
_FILES_PER_PICTURE = 5


@dataclass(frozen=True)
class Entry:
    path: str  # relative, with forward slashes
    size: int
    open: Callable[[], IO[bytes]]

    @cached_property
    def folders(self) -> tuple[str, ...]:
        return tuple(self.path.split("/")[:-1])

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @cached_property
    def suffix(self) -> str:
        return posixpath.splitext(self.path)[1].lower()

    @property
    def is_video(self) -> bool:
        return (mimetypes.types_map.get(self.suffix) or "").startswith("video/")

    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        try:
            with self.open() as file:
                yield file
        except NotImplementedError:
            raise Refusal("compressed in a way that is not supported; zip it again") from None
        except (Refusal, MemoryError):
            raise
        except Exception as error:  # Each kind of compression has an error class of its own.
            cause = error.strerror if isinstance(error, OSError) else None
            raise Refusal(f"unreadable ({cause})" if cause else "damaged or cut off") from error


def is_container(path: Path) -> bool:
    return path.is_dir() or _head(path).startswith((b"PK\3\4", b"PK\5\6", BUNDLE_SIGNATURE))


def file_entry(path: str | Path, name: str) -> Entry:
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    return Entry(name, size, partial(_open_binary, path))


def single_entry(path: Path) -> Entry:
    head, entry = _head(path), file_entry(path, clean_path(path.name))
    if head.startswith(b"%PDF"):
        raise Refusal(f"{entry.path} is a PDF, not a picture: export its pages as PNG or JPEG.")
    is_movie = head[4:8] == b"ftyp" and head[8:11] in (b"iso", b"mp4", b"qt ", b"M4V", b"3gp")
    if is_movie or head.startswith(b"\x1aE\xdf\xa3") or head[8:12] == b"AVI ":
        raise Refusal(f"{entry.path} is a video, not a picture: export its frames as PNG or JPEG.")
    return entry


@contextlib.contextmanager
def listed(path: Path) -> Iterator[list[Entry]]:
    """Every file of a container but the operating system's own."""
    if path.is_dir():
        yield _kept(_folder_entries(path))
    elif _head(path) == BUNDLE_SIGNATURE:
        yield _kept(_bundle_entries(path))
    else:
        with path.open("rb") as file:
            yield _kept(_zip_entries(file, path.name))


def clean_path(path: str) -> str:
    text = unicodedata.normalize("NFC", path.encode(errors="replace").decode()).replace("\\", "/")
    return "/".join(part for part in text.split("/") if part not in ("", ".", ".."))


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(len(BUNDLE_SIGNATURE))
    except OSError as error:
        raise Refusal(f"Cannot open {path}: {(error.strerror or 'unreadable').lower()}.") from None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FILES


def _kept(entries: Iterable[Entry]) -> list[Entry]:
    kept, most = [], limits.PICTURES.value * _FILES_PER_PICTURE
    for entry in entries:
        if entry.path and not any(map(_is_hidden, entry.path.split("/"))):
            kept.append(entry)
        if len(kept) > most:
            limits.PICTURES.check(len(kept), f"This set, with more than {most:,.0f} files,")
    return sorted(kept, key=_sort_key)


def _sort_key(entry: Entry) -> tuple[str, str]:
    """Neither letter case nor stray spaces may change the order, and with it the result."""
    return "/".join(part.strip().casefold() for part in entry.path.split("/")), entry.path


def _folder_entries(root: Path) -> Iterator[Entry]:
    for folder, children, files in os.walk(root, followlinks=True):
        here = Path(folder).resolve()
        children[:] = [
            name
            for name in children
            if not _is_hidden(name) and not here.is_relative_to(Path(folder, name).resolve())
        ]  # a link back up would loop
        prefix = os.path.relpath(folder, root)
        for name in files:
            yield file_entry(os.path.join(folder, name), clean_path(f"{prefix}/{name}"))


def _open_binary(path: str | Path) -> IO[bytes]:
    return open(path, "rb")


def _zip_entries(file: IO[bytes], name: str) -> Iterator[Entry]:
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        raise Refusal(f"The zip {name} is cut off or damaged: make or copy it again.") from None
    for info in archive.infolist():
        if info.flag_bits & _ZIP_ENCRYPTED:
            raise Refusal(f"The zip {name} is encrypted: make it again without a password.")
        path = info.filename
        if not info.flag_bits & _ZIP_UTF8:
            with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 without saying so
                path = path.encode("cp437").decode()
        if not path.endswith(("/", "\\")):
            yield Entry(clean_path(path), info.file_size, partial(archive.open, info))


def _bundle_entries(path: Path) -> Iterator[Entry]:
    def read(offset: int, size: int) -> IO[bytes]:
        with path.open("rb") as file:
            file.seek(offset)
            return io.BytesIO(file.read(size))

    with path.open("rb") as file, validating("this upload"):
        file.readline()
        index = _BUNDLE_INDEX.validate_json(file.readline(50_000_000))
        offset = file.tell()
    if offset + sum(size for _, size in index) != path.stat().st_size:
        raise Refusal("The upload was cut off: choose the folder again.")
    for name, size in index:
        yield Entry(clean_path(name), size, partial(read, offset, size))
        offset += size
