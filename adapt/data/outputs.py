"""The files that --out holds, so that a later run neither reads them as input nor leaves them."""

from collections.abc import Sequence

from adapt.data.entries import Entry
from adapt.errors import Refusal

RUN, PREDICTIONS, PARTIAL, RACE = "run.json", "predictions.csv", "PARTIAL.txt", "race.png"
FIGURES = tuple(
    f"{name}.png"
    for name in (
        *("accuracy", "confidence", "gradient_norms", "agreement", "practice", "class_mix"),
        *("class_accuracy", "confusion", "source_accuracy"),
    )
)


def is_figure(entry: Entry) -> bool:
    """The name is not enough: someone's own race.png may show a race."""
    if entry.name not in (*FIGURES, RACE):
        return False
    try:
        with entry.opened() as file:
            return b"Software\0Matplotlib" in file.read(200)
    except Refusal:
        return False


def without_outputs(entries: Sequence[Entry]) -> list[Entry]:
    runs = {entry.folders for entry in entries if entry.name == RUN}
    return [
        entry
        for entry in entries
        if not (entry.folders in runs and entry.name in (RUN, PREDICTIONS, PARTIAL))
        and not is_figure(entry)
    ]
