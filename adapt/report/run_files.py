"""A run as files: the same ones from the command line and from the page."""

import io
import zipfile
from pathlib import Path

from adapt.data import outputs
from adapt.data.entries import file_entry
from adapt.evaluation.result import Result
from adapt.files import write_together
from adapt.report import plots, race


def tables(result: Result) -> dict[str, bytes]:
    _, *rivals = race.in_a_race(result.runs()).items()
    return {
        # The mark tells Excel that it is UTF-8.
        outputs.PREDICTIONS: result.as_csv(dict(rivals)).encode("utf-8-sig"),
        outputs.RUN: result.model_dump_json(indent=1).encode(),
    }


def figures(result: Result) -> dict[str, bytes]:
    drawings = plots.live(result) | plots.final(result)
    drawn = {f"{name}.png": draw(result) for name, draw in drawings.items()}
    if len(racing := race.in_a_race(result.runs())) > 1:
        drawn[outputs.RACE] = race.figure(racing)
    return {name: plots.render(figure, dpi=200) for name, figure in drawn.items()}


def download(result: Result, name: str) -> bytes:
    """One of the tables, or else all the figures as a zip."""
    if name in (outputs.PREDICTIONS, outputs.RUN):
        return tables(result)[name]
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as figures_zip:
        for file, png in figures(result).items():
            figures_zip.writestr(file, png)
    return archive.getvalue()


def save(result: Result, folder: Path) -> None:
    """In place of the last run there. The answers go first, since the figures follow from them."""
    files = tables(result)
    if result.partial_note:
        files[outputs.PARTIAL] = f"{result.partial_note}\n".encode()
    write_together({folder / name: data for name, data in files.items()})
    if not result.partial_note:
        (folder / outputs.PARTIAL).unlink(missing_ok=True)
    for name in outputs.FIGURES:
        if outputs.is_figure(file_entry(folder / name, name)):
            (folder / name).unlink()
    write_together({folder / name: data for name, data in figures(result).items()})
