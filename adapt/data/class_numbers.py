"""Labels that are numbers. A classes.txt or class folders name them, and never a guess."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adapt.data.names import fold
from adapt.errors import Refusal

NAME_FILES = ("classes.txt", "class_names.txt", "classnames.txt", "classes.names")
_NUMBERED_LINE = re.compile(r"(\d{1,9})\s*[\s:,;=]\s*(\S.*)")


def number_in(label: str) -> int | None:
    """Spreadsheets write 3 as 3.0, or 3,0."""
    found = re.fullmatch(r"(\d{1,9})([.,]0+)?", label.strip())
    return int(found[1]) if found else None


@dataclass(frozen=True)
class ClassNames:
    file: str
    readings: Sequence[Mapping[int, str]]  # a plain list may count from 0 or from 1

    @classmethod
    def parse(cls, file: str, text: str) -> "ClassNames":
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        lines = [line for line in lines if not line.startswith("#")]
        numbered = [found for line in lines if (found := _NUMBERED_LINE.fullmatch(line))]
        if lines and len(numbered) == len(lines):
            return cls(file, [{int(found[1]): found[2] for found in numbered}])
        return cls(file, [dict(enumerate(lines, start)) for start in (0, 1)])


def names_for(
    numbered: Sequence[tuple[int, str | None]], names: ClassNames | None, subject: str
) -> Mapping[int, str]:
    """From each picture's number and class folder. `subject` says where the numbers stand."""
    numbers, placed = {number for number, _ in numbered}, [(n, f) for n, f in numbered if f]
    if names is None:
        by_folder = dict(placed)
        pairs = {(number, fold(folder)) for number, folder in placed}
        if len(pairs) == len(numbers) == len(by_folder) == len({folder for _, folder in pairs}):
            return by_folder
        problem = "do not follow the class folders" if placed else "have no names"
        raise Refusal(
            f"The numbers in {subject} {problem}, so they could mean any class: add a "
            "classes.txt with one name on each line, or write the names in a labels.csv."
        )
    readings = [reading for reading in names.readings if numbers <= reading.keys()]
    if len(readings) > 1 and placed:
        agreeing = [r for r in readings if all(fold(r[n]) == fold(f) for n, f in placed)]
        readings = agreeing or readings
    if len(readings) != 1:
        problem = "could start at 0 or at 1" if readings else "do not fit its lines"
        raise Refusal(
            f"The numbers in {subject} are named by {names.file}, but {problem}: "
            "start each of its lines with the class's number, as in '0 dog'."
        )
    return readings[0]
