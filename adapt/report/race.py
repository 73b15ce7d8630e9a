"""Several runs on one stream, and on one plot."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from adapt import methods
from adapt.errors import Refusal
from adapt.evaluation.result import Result
from adapt.report import plots
from adapt.settings import Settings

# Other colours than the first sources have, so that a run is not taken for one.
_COLOURS = (plots.ADAPTED, "#D55E00", "#56B4E9", "#6a3d9a", "#8c6d31")
MOST = len(_COLOURS)  # runs


def entrants(settings: Settings, names: Sequence[str]) -> list[Settings]:
    """Each gets the settings that it reads, and all but the first keep their own rate."""
    if not 0 < len(names := list(dict.fromkeys(names))) <= MOST:
        raise Refusal(f"A race takes from 1 to {MOST} methods, not {len(names)}.")
    first, *rivals = map(methods.find, names)
    entered = [first.applicable(replace(settings, method=first.name))]
    for rival in rivals:
        own = rival.applicable(replace(settings, method=rival.name, rate=None))
        entered.append(
            own if rival.family == first.family else replace(own, sources=None, joins=())
        )
    return entered


def share_a_stream(one: Result, other: Result) -> bool:
    """The same pictures in the same order, as far as both have got."""
    pairs = zip(one.predictions, other.predictions, strict=False)
    return all((a.file, a.label) == (b.file, b.label) for a, b in pairs)


def in_a_race(results: Sequence[Result]) -> dict[str, Result]:
    """The first, and those that met its stream."""
    return named([result for result in results if share_a_stream(results[0], result)])


def named(results: Sequence[Result]) -> dict[str, Result]:
    """Each by its method and, where two share one, by the settings that set it apart."""
    by_name: dict[str, Result] = {}
    for result in results:
        twins = [other for other in results if other.method == result.method]
        differing = [
            f"{name} {'+'.join(map(str, value)) if isinstance(value, tuple) else value}"
            for name, value in vars(result.settings).items()
            if any(getattr(twin.settings, name) != value for twin in twins)
        ]
        name = ", ".join([result.method, *differing])
        by_name[f"{name} ({len(by_name) + 1})" if name in by_name else name] = result
    return by_name


def figure(results: Mapping[str, Result], source: str | None = None) -> Figure:
    """Their accuracy, or that of one source in each, or without labels how much they change."""
    first = next(iter(results.values()))
    is_labelled = all(result.accuracy is not None for result in results.values())
    title = "Accuracy so far" if is_labelled else "Answers changed so far (no labels)"
    title += f", of the {plots.plain(source)} source" if source else ""
    plot = plots.stream_axes(title, max(result.total for result in results.values()))
    for number, (name, result) in enumerate(results.items()):
        if is_labelled and source:
            x, curve = plots.seen(result), plots.source_curve(result, source)
        elif is_labelled:
            x, curve = plots.accuracy_so_far(result)
        else:  # Not their confidence, which each method has on a scale of its own.
            changed = np.cumsum([p.prediction != p.frozen_prediction for p in result.predictions])
            curve = changed[(x := plots.points(result)) - 1] / x
        every, label = max(1, len(curve) // 16), f"{plots.plain(name)}: {curve[-1]:.0%}"
        look: dict[str, Any] = plots.style(number) | {"color": _COLOURS[number % MOST]}
        if plots.is_frozen(result) and not all(map(plots.is_frozen, results.values())):
            look = {"color": plots.FROZEN, "ls": "--"}
        plot.plot(x, curve, lw=2.5, markevery=every, label=label, **look)
    if is_labelled and not source and not any(map(plots.is_frozen, results.values())):
        x, curve = plots.accuracy_so_far(first, frozen=True)
        label = f"frozen: {curve[-1]:.0%}"
        plot.plot(x, curve, "--", color=plots.FROZEN, lw=2, label=label)
    plots.as_shares(plot)
    return plots.finish(plot)
