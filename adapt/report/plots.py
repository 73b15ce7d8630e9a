"""Results to matplotlib figures. No pyplot, so no global state."""

import io
import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

from adapt.evaluation.result import Result
from adapt.methods import FROZEN as FROZEN_METHODS

# Okabe and Ito's colours. Blue is kept for the adapted models, and grey for the frozen ones.
ADAPTED, FROZEN = "#0072B2", "#6b6b6b"
PALETTE = ("#E69F00", "#CC79A7", "#009E73", "#222222", "#D55E00", "#56B4E9", "#b8a800")
MARKERS = "os^Dv<>"
_FONT, _CLASS_LETTERS = 13, 12
_ALL_CLASSES, _SOME_CLASSES = 32, 16  # a figure shows all up to the first, or else the second
_FEW = 4  # batches, fewer than which make no curve

_drawing = threading.Lock()  # matplotlib's font cache is not safe across threads


def style(number: int) -> dict[str, Any]:
    return {"color": PALETTE[number % len(PALETTE)], "marker": MARKERS[number % len(PALETTE)]}


def source_style(pack_sources: Sequence[str], source: str) -> dict[str, Any]:
    """A source's colour and marker: the same wherever it appears, whichever others are in use."""
    return style(pack_sources.index(source))


def plain(text: str, letters: int = 28) -> str:
    """Users' names as text: `$` would start a formula, and a legend drops `_name`."""
    short = text if len(text) <= letters else f"{text[: letters - 1]}…"
    return short.replace("_", " ").replace("$", r"\$")


def axes(title: str, x_label: str = "", size: tuple[float, float] = (6.4, 4)) -> Axes:
    # Fixed margins: a layout engine would draw every live frame twice.
    plot = Figure(size).add_axes((0.12, 0.16, 0.85, 0.73))
    plot.set_title(title, loc="left", size=_FONT + 2, weight="bold")
    plot.set_xlabel(x_label, size=_FONT)
    plot.tick_params(labelsize=_FONT - 1)
    plot.spines[["top", "right"]].set_visible(False)
    plot.grid(axis="y", color="#e4e4e4")
    plot.set_axisbelow(True)
    return plot


def finish(plot: Axes) -> Figure:
    if plot.get_legend_handles_labels()[0]:
        # Between the title and the data, where it can hide nothing.
        box = plot.get_position()
        plot.set_position((box.x0, box.y0, box.width, box.height - 0.12))
        plot.set_title(plot.get_title("left"), loc="left", size=_FONT + 2, weight="bold", pad=39)
        plot.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=max(2, math.ceil(len(plot.get_legend_handles_labels()[0]) / 2)),
            fontsize=_FONT - 2,
            frameon=False,
            borderpad=0,
            labelspacing=0.1,
        )
    assert isinstance(plot.figure, Figure)
    return plot.figure


def as_shares(plot: Axes, top: float | None = 1.03) -> None:
    plot.set_ylim(0, top)
    plot.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def stream_axes(title: str, total: int) -> Axes:
    plot = axes(title, "pictures seen")
    plot.set_xlim(0, total * 1.02)
    plot.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return plot


def seen(result: Result) -> np.ndarray:
    return np.cumsum([step.images for step in result.steps])


def points(result: Result) -> np.ndarray:
    """After how many pictures a curve has a point: each batch or, in a short run, each picture."""
    return seen(result) if len(result.steps) >= _FEW else np.arange(1, result.images + 1)


def is_frozen(result: Result) -> bool:
    return any(result.method == method.name for method in FROZEN_METHODS.values())


def _answers(result: Result, frozen: bool) -> list[str]:
    return [p.frozen_prediction if frozen else p.prediction for p in result.predictions]


def _right_and_labelled(result: Result, frozen: bool) -> np.ndarray:
    """How many so far, after each picture."""
    labels = np.array([p.label or "" for p in result.predictions])
    return np.cumsum([labels == np.array(_answers(result, frozen)), labels != ""], axis=1)


@np.errstate(invalid="ignore")
def batch_accuracy(result: Result, frozen: bool = False) -> np.ndarray:
    """NaN where there is no label."""
    right, labelled = np.diff(_right_and_labelled(result, frozen)[:, seen(result) - 1], prepend=0)
    return right / labelled


@np.errstate(invalid="ignore")
def accuracy_so_far(result: Result, frozen: bool = False) -> tuple[np.ndarray, np.ndarray]:
    right, labelled = _right_and_labelled(result, frozen)[:, points(result) - 1]
    return points(result), right / labelled


def confusion_counts(result: Result, frozen: bool = False) -> np.ndarray:
    """Rows are labels, columns predictions."""
    index = {name: number for number, name in enumerate(result.classes)}
    counts = np.zeros((len(result.classes),) * 2, int)
    for prediction, answer in zip(result.predictions, _answers(result, frozen), strict=True):
        if prediction.label:
            counts[index[prediction.label], index[answer]] += 1
    return counts


def _series(result: Result) -> list[tuple[bool, str, str]]:
    both = [(False, ADAPTED, "adapted"), (True, FROZEN, "frozen")]
    return both[1:] if is_frozen(result) else both


def accuracy(result: Result) -> Figure:
    plot = stream_axes("Accuracy", result.total)
    for frozen, colour, name in _series(result):
        by_batch, (x, so_far) = batch_accuracy(result, frozen), accuracy_so_far(result, frozen)
        line = "--" if frozen else "-"
        label = f"{name}, so far: {so_far[-1]:.0%}"
        plot.plot(x, so_far, line, color=colour, lw=3, label=label)
        plot.plot(seen(result)[-1], so_far[-1], "o", color=colour, ms=8)
        if result.steps[0].images > 1 and len(result.steps) >= _FEW:
            marker, label = "x" if frozen else "o", f"{name}, each batch"
            plot.plot(seen(result), by_batch, marker, color=colour, alpha=0.5, ms=5, label=label)
    as_shares(plot)
    return finish(plot)


def confidence(result: Result) -> Figure:
    if len(result.steps) < _FEW:
        plot = stream_axes("Confidence in each answer", result.total)
        plot.bar(points(result), [p.confidence for p in result.predictions], color=ADAPTED)
        plot.set_xlim(0.4, result.total + 0.6)
        as_shares(plot)
        return finish(plot)
    plot = stream_axes("Mean confidence", result.total)
    for frozen, colour, name in _series(result):
        means = [s.frozen_confidence if frozen else s.confidence for s in result.steps]
        plot.plot(seen(result), means, "x--" if frozen else "o-", color=colour, lw=2, label=name)
    as_shares(plot)
    return finish(plot)


def _by_source(result: Result, title: str, values: Sequence[dict[str, float]]) -> Axes:
    plot = stream_axes(title, result.total)
    for source in dict.fromkeys(name for step in values for name in step):
        line = [step.get(source, np.nan) for step in values]
        look, every = source_style(result.pack_sources, source), max(1, len(line) // 16)
        plot.plot(seen(result), line, lw=2, markevery=every, label=plain(source), **look)
    return plot


def _bars_by_source(result: Result, title: str, values: dict[str, float], form: str) -> Axes:
    """For a run of one batch, whose curves would be single dots."""
    plot = axes(title)
    colours = [source_style(result.pack_sources, source)["color"] for source in values]
    bars = plot.bar(range(len(values)), list(values.values()), 0.6, color=colours)
    plot.bar_label(bars, fmt=form, size=_FONT)
    plot.margins(y=0.15)
    _name_classes(plot, list(values))
    return plot


def _shares_by_source(result: Result, title: str, values: dict[str, float]) -> Figure:
    as_shares(plot := _bars_by_source(result, title, values, "{:.0%}"), 1.1)
    return finish(plot)


def gradient_norms(result: Result) -> Figure:
    norms = [step.gradient_norms for step in result.steps]
    if len(norms) == 1:
        return finish(_bars_by_source(result, "Gradient norm for each source", norms[0], "{:.2g}"))
    plot = _by_source(result, "Gradient norm for each source (log scale)", norms)
    plot.set_yscale("log")
    low, high = plot.get_ylim()
    plot.set_ylim(low / 1.6, high * 1.6)  # so that two ticks are in view
    plot.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    plot.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    plot.yaxis.set_minor_formatter(NullFormatter())
    return finish(plot)


def agreement(result: Result) -> Figure:
    if len(result.steps) == 1:
        return _shares_by_source(result, "Agreement with the vote", result.steps[0].agreement)
    plot = _by_source(result, "Agreement with the vote", [step.agreement for step in result.steps])
    as_shares(plot)
    return finish(plot)


def running_mean(result: Result, shares: Sequence[float | None]) -> np.ndarray:
    """Of a share of each batch's labelled pictures. None counts for nothing."""
    labelled = np.cumsum([bool(p.label) for p in result.predictions])[seen(result) - 1]
    values = np.array(shares, float)
    counts = np.diff(labelled, prepend=0) * ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.nancumsum(values * counts) / counts.cumsum()


def source_curve(result: Result, source: str) -> np.ndarray:
    return running_mean(result, [step.source_accuracy.get(source) for step in result.steps])


def source_accuracy(result: Result) -> Figure:
    if len(result.steps) == 1:
        return _shares_by_source(result, "Accuracy of each source", result.steps[0].source_accuracy)
    curves = {name: source_curve(result, name) for name in result.steps[-1].agreement}
    values = [{name: curves[name][n] for name in curves} for n in range(len(result.steps))]
    plot = _by_source(result, "Accuracy so far, of each source", values)
    together = running_mean(result, [step.accuracy for step in result.steps])
    plot.plot(seen(result), together, color=ADAPTED, lw=4, label="together")
    as_shares(plot)
    return finish(plot)


def practice(result: Result) -> Figure:
    """The mean over the pictures, at each step of their practice."""
    plot = axes("What the puzzle steps change", "puzzle steps taken")
    traced = [step.practice for step in result.steps]
    solved = [[point.puzzles_solved for point in points] for points in traced]
    plot.plot(np.mean(solved, 0), lw=3, label="puzzles solved", **style(0))
    beliefs = np.array([[point.label_probability for point in points] for points in traced], float)
    if len(labelled := beliefs[~np.isnan(beliefs[:, 0])]):
        plot.plot(labelled.mean(0), "s-", color=ADAPTED, lw=3, label="belief in the right class")
    plot.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    as_shares(plot)
    return finish(plot)


def _bars_by_class(
    title: str, classes: Sequence[str], frozen: np.ndarray, adapted: np.ndarray | None
) -> Axes:
    plot, places = axes(title), np.arange(len(classes))
    plot.bar(places - 0.2, frozen, 0.4, color="#b5b5b5", hatch="//", ec=FROZEN, label="frozen")
    if adapted is not None:
        plot.bar(places + 0.2, adapted, 0.4, color=ADAPTED, label="adapted")
    _name_classes(plot, classes)
    return plot


def _class_font(classes: Sequence[str]) -> float:
    return min(_FONT - 2, 170 / len(classes))


def _name_classes(plot: Axes, classes: Sequence[str]) -> None:
    is_crowded = len(classes) * max(map(len, classes)) > 60
    names = [plain(name, _CLASS_LETTERS if is_crowded else 28) for name in classes]
    plot.set_xticks(range(len(names)), names, size=_class_font(names), rotation=90 * is_crowded)
    if is_crowded:
        plot.set_position((0.12, 0.3, 0.85, 0.59))


def _commonest(counts: np.ndarray, keeps_empty: bool = True) -> tuple[np.ndarray, str]:
    """As many classes as can be read, in their own order, and the end of a title that says so."""
    if keeps_empty and len(counts) <= _ALL_CLASSES:
        return np.arange(len(counts)), ""
    used = int(np.count_nonzero(counts))
    chosen = np.sort(
        np.argsort(-counts, stable=True)[: used if used <= _ALL_CLASSES else _SOME_CLASSES]
    )
    return chosen, f" ({len(chosen)} of {used:,})" * (len(chosen) < used)


def class_accuracy(result: Result) -> Figure:
    before, after = confusion_counts(result, frozen=True), confusion_counts(result)
    present, some = _commonest(after.sum(1), keeps_empty=False)
    classes = [result.classes[index] for index in present]
    frozen, adapted = (m.diagonal()[present] / m.sum(1)[present] for m in (before, after))
    shown = None if is_frozen(result) else adapted
    plot = _bars_by_class(f"Accuracy by class{some}", classes, frozen, shown)
    as_shares(plot)
    return finish(plot)


def class_mix(result: Result) -> Figure:
    def shares(answers: list[str]) -> np.ndarray:
        counts = Counter(answers)
        return np.array([counts[name] for name in result.classes]) / len(answers)

    frozen, adapted = shares(_answers(result, True)), shares(_answers(result, False))
    chosen, some = _commonest(frozen + adapted)
    shown = None if is_frozen(result) else adapted[chosen]
    classes = [result.classes[index] for index in chosen]
    plot = _bars_by_class(f"Predicted class mix{some}", classes, frozen[chosen], shown)
    as_shares(plot, max(frozen.max(), adapted.max()) * 1.05)
    return finish(plot)


def confusion(result: Result) -> Figure:
    counts = confusion_counts(result)
    chosen, some = _commonest(counts.sum(1))
    rows, counts = counts[chosen], counts[np.ix_(chosen, chosen)]
    classes = [result.classes[index] for index in chosen]
    columns = classes
    if (other := rows.sum(1) - counts.sum(1)).any():  # or mistakes would vanish from the figure
        counts, columns = np.column_stack([counts, other]), [*classes, "any other"]
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    plot = axes(f"Label (row) against prediction{some}")
    plot.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    plot.grid(False)
    names = [plain(name, _CLASS_LETTERS) for name in classes]
    plot.set_yticks(range(len(names)), names, size=_class_font(names))
    _name_classes(plot, columns)
    box = plot.get_position()
    plot.set_position((0.16, box.y0, 0.82, box.height))
    if len(names) <= 12:
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if shares[row, column] > 0.55 else "black"
            plot.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    return finish(plot)


def puzzle_progress(losses: Sequence[float], solved: Sequence[float], steps: int) -> list[Figure]:
    figures = []
    for title, values in (("Puzzle loss", losses), ("Puzzles solved", solved)):
        plot = axes(title, "steps taken", (4.6, 3.3))
        plot.set_position((0.17, 0.18, 0.79, 0.7))
        plot.plot(values, "o-", color=ADAPTED, lw=3, ms=8)
        plot.set_xlim(-0.2, max(steps, len(values) - 1, 1) + 0.2)
        plot.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if values is solved:
            as_shares(plot, 1.06)
        else:
            plot.set_ylim(0, max(values) * 1.15)
        figures.append(finish(plot))
    return figures


Drawing = Callable[[Result], Figure]


def live(result: Result) -> dict[str, Drawing]:
    """The figures that this run has data for, while it goes on."""
    is_labelled = result.accuracy is not None
    drawings: list[Drawing] = [accuracy] if is_labelled else [confidence]
    if any(any(step.gradient_norms.values()) for step in result.steps):
        drawings.append(gradient_norms)
    if result.steps[0].agreement:
        drawings.append(agreement)
    if result.steps[0].practice:
        drawings.append(practice)
    if not is_labelled:
        drawings.append(class_mix)
    return {drawing.__name__: drawing for drawing in drawings}


def final(result: Result) -> dict[str, Drawing]:
    """The further figures of a run that has ended."""
    drawings = [] if result.accuracy is None else [class_accuracy, confusion]
    if len(result.sources) > 1 and any(step.source_accuracy for step in result.steps):
        drawings.append(source_accuracy)
    return {drawing.__name__: drawing for drawing in drawings}


def render(figure: Figure, image_format: str = "png", dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    with _drawing:
        figure.savefig(buffer, format=image_format, dpi=dpi)
    return buffer.getvalue()
