"""Labels from a labels.csv or metadata.csv, or from lists of `path index` lines."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import dropwhile
from posixpath import splitext

from adapt import limits
from adapt.data import images
from adapt.data.class_numbers import NAME_FILES, ClassNames, names_for, number_in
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
    skipped: list[tuple[str, str]] = field(default_factory=list)  # (file, reason)
    read: set[str] = field(default_factory=set)  # the paths of the lists, which are no pictures


def may_be_list(entry: Entry) -> bool:
    return _is_table(entry) or _is_names(entry) or entry.suffix == ".txt"


def _is_table(entry: Entry) -> bool:
    return entry.name.lower() in _TABLES


def _is_names(entry: Entry) -> bool:
    return entry.name.lower() in NAME_FILES


def read_lists(
    entries: Sequence[Entry], folder_of: Callable[[Entry], str | None], classes: Vocabulary
) -> tuple[Listing, dict[str, str]]:
    """What the lists say, and each path's class folder, by name if it is a number."""
    reader = _Reader(entries, folder_of, classes)
    for entry in entries:
        if _is_table(entry):
            reader.add_table(entry)
        elif may_be_list(entry) and not _is_names(entry):
            reader.add_text(entry)
    return reader.listing, reader.folders


class _Reader:
    def __init__(
        self,
        entries: Sequence[Entry],
        folder_of: Callable[[Entry], str | None],
        classes: Vocabulary,
    ) -> None:
        self._classes = classes
        self._pictures = [entry for entry in entries if not may_be_list(entry)]
        self._name_files = [entry for entry in entries if _is_names(entry)]
        self.listing = Listing(read={entry.path for entry in self._name_files})
        self.folders = {
            entry.path: classes.find(folder) or folder
            for entry in self._pictures
            if (folder := folder_of(entry))
        }
        self._name_numbered_folders()

    @cached_property
    def _finder(self) -> "_Finder":
        return _Finder(self._pictures)

    def _name_numbered_folders(self) -> None:
        numbers = {path: number_in(folder) for path, folder in self.folders.items()}
        found = {path: number for path, number in numbers.items() if number is not None}
        if found and self._name_files:
            class_names = self._names_near(tuple(min(found).split("/")))
            names = names_for(
                [(n, None) for n in found.values()], class_names, "the folders' names"
            )
            self.folders |= {path: self._class(names[number]) for path, number in found.items()}

    def add_table(self, entry: Entry) -> None:
        self.listing.read.add(entry.path)
        rows = _table_rows(_text(entry), entry.path)
        paths = self._paths(rows, entry)
        if rows and not any(paths):
            raise Refusal(f"None of the files in {entry.path}, such as {rows[0][0]}, is here.")
        self._add(entry, rows, paths, self._named(rows, paths, entry))

    def add_text(self, entry: Entry) -> None:
        """Any text may lie among pictures, so it neither overrides nor blocks class folders."""
        try:
            rows, stray_line = _list_rows(_text(entry))
        except Refusal:
            return
        if not rows:
            return
        try:
            paths = self._paths(rows, entry)
            if not any(paths):
                if any(splitext(file)[1].lower() in images.SUFFIXES for file, _ in rows):
                    self.listing.read.add(entry.path)  # the list of a domain that is not here
                return
            if stray_line:
                raise Refusal(
                    f"In {entry.path}, the line '{stray_line[:80]}' is not a path and a class "
                    "index."
                )
            labels = self._named(rows, paths, entry)
            self._check_against_folders(rows, paths, labels)
        except Refusal:
            if not any(map(self._classes.find, self.folders.values())):
                raise
            self.listing.skipped.append((entry.path, "not a list of these folders' classes"))
        else:
            self._add(entry, rows, paths, labels)
        self.listing.read.add(entry.path)

    def _check_against_folders(
        self, rows: Sequence[Row], paths: Sequence[str | None], labels: Sequence[str]
    ) -> None:
        placed = [
            (int(number), label, folder)
            for (_, number), path, label in zip(rows, paths, labels, strict=True)
            if (folder := self._classes.find(self.folders.get(path or "", "")))
        ]
        by_number = [fold(folder) for _, _, folder in sorted(placed)]
        # Without a file of names, indices count the classes in alphabetical order; ratings do not.
        is_index = bool(self._name_files) or by_number == sorted(by_number)
        if not is_index or any(label != folder for _, label, folder in placed):
            raise Refusal("It contradicts the class folders.")

    def _paths(self, rows: Sequence[Row], entry: Entry) -> list[str | None]:
        if any("\ufffd" in file + label for file, label in rows):
            raise _not_utf8(entry.path)
        return [self._finder.find(file, entry) for file, _ in rows]

    def _class(self, written: str) -> str:
        return self._classes.find(written) or written

    def _named(self, rows: Sequence[Row], paths: Sequence[str | None], entry: Entry) -> list[str]:
        labels = [label for _, label in rows]
        numbers = [number_in(label) for label in labels]
        is_numbered = all(n is not None for n, label in zip(numbers, labels, strict=True) if label)
        are_classes = all(map(self._classes.find, filter(None, labels)))
        if not is_numbered or (are_classes and not self._name_files):
            return list(map(self._class, labels))
        names = self._names_near(entry.folders)
        # A file of names must fit the whole list. Folders can name only the pictures that are here.
        numbered = [
            (number, self.folders.get(path or ""))
            for number, path in zip(numbers, paths, strict=True)
            if number is not None and (path or names)
        ]
        by_number = names_for(numbered, names, entry.path) if numbered else {}
        return ["" if n is None else self._class(by_number.get(n, "")) for n in numbers]

    def _names_near(self, folders: tuple[str, ...]) -> ClassNames | None:
        if not self._name_files:
            return None
        entry = max(
            self._name_files,
            key=lambda e: (folders[: len(e.folders)] == e.folders, len(e.folders)),
        )
        if "\ufffd" in (text := _text(entry)) or "\0" in text:
            raise _not_utf8(entry.path)
        names = ClassNames.parse(entry.path, text)
        readings = [{n: self._class(name) for n, name in each.items()} for each in names.readings]
        return ClassNames(entry.path, readings)

    def _add(
        self, entry: Entry, rows: Sequence[Row], paths: Sequence[str | None], labels: Sequence[str]
    ) -> None:
        for (file, _), path, label in zip(rows, paths, labels, strict=True):
            if path is None:
                self.listing.skipped.append((file, f"listed in {entry.path} but not found"))
                continue
            earlier = self.listing.labels.get(path)
            if earlier and label and fold(earlier) != fold(label):
                raise Refusal(f"{path} is listed as both '{earlier}' and '{label}': keep one.")
            self.listing.labels[path] = earlier or label


def _text(entry: Entry) -> str:
    limits.LABEL_LIST.check(entry.size / 1e6, entry.path)
    try:
        with entry.opened() as file:
            return file.read().decode("utf-8-sig", errors="replace")
    except Refusal as reason:
        raise Refusal(f"The label list {entry.path} is {reason}.") from None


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


def _list_rows(text: str) -> tuple[list[Row], str | None]:
    """No rows for a text that is no list; and the first line that breaks its pattern."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    matches = [_LIST_LINE.fullmatch(line) if len(line) < 1000 else None for line in lines]
    rows = [(match[1].strip(), match[2]) for match in matches if match]
    if not rows or len(rows) < len(lines) / 2:
        return [], None
    below_title = dropwhile(lambda pair: not pair[1], zip(lines, matches, strict=True))
    strays = (line for line, match in below_title if not match and not line.startswith("#"))
    return rows, next(strays, None)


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
