"""Labels from a labels.csv or metadata.csv, or from lists of `path index` lines."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from adapt import limits
from adapt.data.entries import Entry, clean_path
from adapt.data.names import Vocabulary, fold
from adapt.errors import Refusal

_TABLES = ("labels.csv", "metadata.csv")
_FILE_HEADERS = ("file", "filename", "filepath", "path", "image", "imagepath", "imagename", "name")
_LABEL_HEADERS = ("label", "labels", "class", "classname", "category")
_LIST_LINE = re.compile(r"(.+\.\w{3,4})[\s,;]+(\d{1,9})")

Row = tuple[str, str]  # file and label, as written


@dataclass
class Listing:
    labels: dict[str, str] = field(default_factory=dict)  # by path, in the lists' own order
    missing: list[tuple[str, str]] = field(default_factory=list)  # (file, list)
    lists: list[Entry] = field(default_factory=list)


def may_be_list(entry: Entry) -> bool:
    return _is_table(entry) or entry.suffix == ".txt"


def _is_table(entry: Entry) -> bool:
    return entry.path.rpartition("/")[2].lower() in _TABLES


def read_lists(
    candidates: Sequence[Entry], pictures: Sequence[Entry], classes: Sequence[str]
) -> Listing:
    listing = Listing()
    lists = [(entry, rows) for entry in candidates if (rows := _rows(entry)) is not None]
    finder = _Finder(pictures if lists else [])
    for entry, rows in lists:
        listing.lists.append(entry)
        paths = [finder.find(file, entry) for file, _ in rows]
        if not any(paths):
            if _is_table(entry) and rows:
                raise Refusal(f"None of the files in {entry.path}, such as {rows[0][0]}, is here.")
            continue  # the list of a domain that is not here
        for (file, _), path, label in zip(rows, paths, _named(rows, classes, entry), strict=True):
            if path is None:
                listing.missing.append((file, entry.path))
                continue
            earlier = listing.labels.get(path)
            if earlier and label and fold(earlier) != fold(label):
                raise Refusal(f"{path} is listed as both '{earlier}' and '{label}': keep one.")
            listing.labels[path] = earlier or label
    return listing


def _rows(entry: Entry) -> list[Row] | None:
    """None for a text file that is no list."""
    if not _is_table(entry) and entry.size / 1e6 > limits.LABEL_LIST.value:
        return None
    limits.LABEL_LIST.check(entry.size / 1e6, entry.path)
    try:
        with entry.opened() as file:
            text = file.read().decode("utf-8-sig", errors="replace")
    except Refusal as reason:
        if not _is_table(entry):
            return None
        raise Refusal(f"The label list {entry.path} is {reason}.") from None
    rows = _table_rows(text, entry.path) if _is_table(entry) else _list_rows(text, entry.path)
    if any("\ufffd" in file + label for file, label in rows or []):
        raise _not_utf8(entry.path)
    return rows


def _not_utf8(name: str) -> Refusal:
    return Refusal(f"{name} is not saved as UTF-8: in Excel, save it as 'CSV UTF-8'.")


def _table_rows(text: str, name: str) -> list[Row]:
    if "\0" in text:
        raise _not_utf8(name)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        try:
            table = [[cell.strip() for cell in row] for row in reader]
        except csv.Error:
            continue
        for number, row in enumerate(table[:50]):  # a title may stand above the header
            header = [fold(cell) for cell in row]
            columns = [
                next((header.index(word) for word in words if word in header), None)
                for words in (_FILE_HEADERS, _LABEL_HEADERS)
            ]
            if columns[0] is None or columns[1] is None:
                continue
            file, label = columns[0], columns[1]
            if header.count(header[file]) + header.count(header[label]) > 2:
                raise Refusal(f"{name} has its file or label column twice: keep one.")
            padded = (cells + [""] * len(row) for cells in table[number + 1 :] if cells != row)
            rows = [(cells[file], cells[label]) for cells in padded if cells[file]]
            if any("\n" in file + label for file, label in rows):
                raise Refusal(f"{name} has a line break or an unclosed quote in a file or label.")
            return rows
    raise Refusal(f"{name} needs a header row with the columns 'file' and 'label'.")


def _list_rows(text: str, name: str) -> list[Row] | None:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    matches = [_LIST_LINE.fullmatch(line) if len(line) < 1000 else None for line in lines]
    rows = [(match[1].strip(), match[2]) for match in matches if match]
    if not rows or len(rows) < len(lines) / 2:
        return None
    first = next(number for number, match in enumerate(matches) if match)  # below any title
    for line, match in zip(lines[first:], matches[first:], strict=True):
        if not match and not line.startswith("#"):
            raise Refusal(f"In {name}, the line '{line[:80]}' is not a path and a class index.")
    return rows


def _named(rows: Sequence[Row], classes: Sequence[str], entry: Entry) -> list[str]:
    """The labels as class names. Indices need evidence of where they start."""
    vocabulary = Vocabulary(classes)
    written = [label for _, label in rows if label]
    if all(map(vocabulary.find, written)) or not all(
        re.fullmatch(r"\d{1,9}(\.0+)?", label) for label in written
    ):
        return [vocabulary.find(label) or label for _, label in rows]
    indices = [(file, int(float(label))) for file, label in rows if label]
    in_folders = [(_folder_class(file, vocabulary), index) for file, index in indices]
    starts = [
        start
        for start in (0, 1)
        if all(0 <= index - start < len(classes) for _, index in indices)
        and all(name in (None, classes[index - start]) for name, index in in_folders)
    ]
    if len(starts) != 1:
        problem = "could start at 0 or at 1" if starts else "do not fit the pack's classes"
        raise Refusal(
            f"The class indices in {entry.path} {problem}: "
            "write class names in a labels.csv instead."
        )
    return [classes[int(float(label)) - starts[0]] if label else "" for _, label in rows]


def _folder_class(file: str, vocabulary: Vocabulary) -> str | None:
    return vocabulary.find(PurePosixPath(clean_path(file)).parent.name)


class _Finder:
    """Finds the picture that a list means, though lists start their paths wherever they like."""

    def __init__(self, pictures: Sequence[Entry]) -> None:
        self._exact = {picture.path for picture in pictures}
        self._whole: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for picture in pictures:
            parts = self._parts(picture.path)
            self._whole[parts].append(picture.path)
            for ending in {parts, self._parts(picture.path.removesuffix(picture.suffix))}:
                for start in range(len(ending)):
                    self._ending[ending[start:]].append(picture.path)

    @staticmethod
    def _parts(path: str) -> tuple[str, ...]:
        return tuple(part.strip().casefold() for part in clean_path(path).split("/"))

    def find(self, written: str, label_list: Entry) -> str | None:
        if (beside := clean_path("/".join([*label_list.folders, written]))) in self._exact:
            return beside
        parts, base = self._parts(written), tuple(map(str.casefold, label_list.folders))
        tails = [parts[start:] for start in range(len(parts))]
        searches = [
            self._whole.get(base + parts),
            self._ending.get(parts),
            *(self._whole.get(base + tail) for tail in tails),
            # An absolute path from another machine: it must agree up to the domain folder.
            *(self._ending.get(tail) for tail in tails if len(tail) >= 3),
        ]
        found = next(filter(None, searches), [])
        if len(found) > 1:
            raise Refusal(
                f"'{written}' in {label_list.path} could be {found[0]} or {found[1]}: "
                "give its whole path."
            )
        return found[0] if found else None
