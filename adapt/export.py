"""A run as files: the same ones from the command line and from the page."""

from adapt import plots
from adapt.result import Result


def tables(result: Result) -> dict[str, bytes]:
    return {
        "predictions.csv": result.as_csv().encode("utf-8-sig"),  # the mark tells Excel it is UTF-8
        "run.json": result.model_dump_json(indent=1).encode(),
    }


def figures(result: Result) -> dict[str, bytes]:
    drawings = plots.live(result) | plots.final(result)
    return {f"{name}.png": plots.render(draw(result), dpi=200) for name, draw in drawings.items()}
