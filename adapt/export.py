"""A run as files: the same ones from the command line and from the page."""

from pathlib import Path

from adapt import plots
from adapt.data import outputs
from adapt.data.entries import file_entry
from adapt.files import write_together
from adapt.result import Result


def tables(result: Result) -> dict[str, bytes]:
    return {
        outputs.PREDICTIONS: result.as_csv().encode("utf-8-sig"),  # which tells Excel it is UTF-8
        outputs.RUN: result.model_dump_json(indent=1).encode(),
    }


def figures(result: Result) -> dict[str, bytes]:
    drawings = plots.live(result) | plots.final(result)
    return {f"{name}.png": plots.render(draw(result), dpi=200) for name, draw in drawings.items()}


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
