"""A stream's run as HTML, while it goes on and when it has ended."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from matplotlib.figure import Figure

from adapt.data.outputs import PREDICTIONS, RUN
from adapt.data.picture import Picture
from adapt.evaluation.result import Prediction, Result
from adapt.evaluation.scoring import Step
from adapt.methods import METHODS
from adapt.report import plots, race
from adapt.serving.sessions.shown import STATE
from adapt.serving.streams import Seen
from adapt.ui import map_view, markup
from adapt.ui.markup import box, counted, note, spoken

Pair = tuple[Picture, Prediction]

_SHOWN = 24  # pictures in a gallery


def headline(result: Result) -> str:
    def number(value: str, text: str, kind: str) -> str:
        return f'<div class="number {kind}"><b>{value}</b><span>{text}</span></div>'

    if result.accuracy is None or result.frozen_accuracy is None:
        changed = sum(p.prediction != p.frozen_prediction for p in result.predictions)
        numbers = [number(f"{changed:,}", "answers changed; no labels to score", "after")]
    elif (method := METHODS.get(result.method)) and (
        method.sees_frozen_votes or method.uses_labels
    ):
        numbers = [
            number(f"{result.frozen_accuracy:.0%}", "right by the average", "before"),
            number(f"{result.accuracy:.0%}", "right by this rule", "after"),
        ]
    elif plots.is_frozen(result):
        numbers = [number(f"{result.accuracy:.0%}", "right, without adapting", "before")]
    else:
        numbers = [
            number(f"{result.frozen_accuracy:.0%}", "right before", "before"),
            '<div class="arrow" aria-hidden="true">→</div>',
            number(f"{result.accuracy:.0%}", "right after adapting", "after"),
        ]
    return box("headline", numbers)


def gradient_caption(result: Result) -> str:
    norms = {
        source: np.array([step.gradient_norms.get(source, np.nan) for step in result.steps])
        for source in result.steps[-1].gradient_norms
    }
    if not norms or not all(step.gradient_norms for step in result.steps):
        return ""
    ranked = sorted(norms, key=lambda source: np.nanmean(norms[source]))

    def described(source: str) -> str:
        agreement = np.mean(
            [s.agreement[source] for s in result.steps if source in s.agreement] or 0
        )
        return f"{spoken(source)} (mean {np.nanmean(norms[source]):.2g}; {agreement:.0%} agreement)"

    text = f"Pushed hardest to change: {described(ranked[-1])}."
    if len(ranked) > 1:
        text += f" Least: {described(ranked[0])}."
    overall, third = np.nanmean(list(norms.values()), 0), len(result.steps) // 3
    if third > 1 and overall[:third].mean() > 0:
        change = overall[-third:].mean() / overall[:third].mean() - 1
        direction = "fell" if change < 0 else "rose"
        text += f" From the first third to the last, the norms {direction} by {abs(change):.0%}."
    return text


def _trust_caption(result: Result) -> str:
    trust = result.steps[-1].trust
    if trust is None:
        return ""
    if trust == 0:
        return (
            "The last batch did not look safe to learn from, as when it is small or of few "
            "classes, so its gradients were measured but not applied."
        )
    return f"On the last batch, the learners were trusted {trust:.0%}."


def figures(result: Result, drawings: dict[str, plots.Drawing]) -> dict[str, bytes]:
    return {name: plots.render(draw(result)) for name, draw in drawings.items()}


def plotted(result: Result, pngs: dict[str, bytes]) -> list[str]:
    captions = {"gradient_norms": gradient_caption(result), "agreement": _trust_caption(result)}
    return [
        markup.plot(png, f"Plot of {spoken(name)}", captions.get(name, ""))
        for name, png in pngs.items()
    ]


def verdict(answer: str, label: str | None) -> str:
    if label is None:
        return escape(spoken(answer))
    kind, sign = ("right", "✓") if answer == label else ("wrong", "✗")
    return f'<span class="{kind}">{escape(spoken(answer))} {sign}</span>'


def _card(picture: Picture, prediction: Prediction) -> str:
    text = verdict(prediction.prediction, prediction.label)
    if prediction.frozen_prediction != prediction.prediction:
        text = f"<s>{escape(spoken(prediction.frozen_prediction))}</s> {text}"
    return (
        f'<figure class="card">{markup.thumbnail(picture)}<figcaption>{text}</figcaption></figure>'
    )


def gallery(title: str, pairs: Sequence[Pair]) -> str:
    more = f" (the first {_SHOWN} of them)" if len(pairs) > _SHOWN else ""
    cards = box("cards", (_card(*pair) for pair in pairs[:_SHOWN])) if pairs else ""
    return f"<h3>{escape(title)}{more}</h3>{cards}"


def pairs(steps: Sequence[Step]) -> list[Pair]:
    return [pair for s in steps for pair in zip(s.pictures, s.predictions, strict=True)]


def votes(result: Result, step: Step) -> str:
    """A column for each picture of the batch, and a row for each source."""
    assert step.source_predictions is not None

    def row(heading: str, cells: Sequence[str], kind: str = "") -> str:
        tail = "".join(f"<td>{cell}</td>" for cell in cells)
        return f'<tr class="{kind}"><th scope="row">{heading}</th>{tail}</tr>'

    names = [escape(spoken(name)) for name in result.classes]
    winners = [result.classes.index(p.prediction) for p in step.predictions]
    if step.pseudo_labels is not None:
        winners = step.pseudo_labels.tolist()
    rows = [row("", [markup.thumbnail(picture, 64) for picture in step.pictures])]
    for source, cast in zip(step.sources, step.source_predictions, strict=True):
        colour = plots.source_style(result.pack_sources, source)["color"]
        cells = [
            names[vote] if vote == winner else f"<mark>{names[vote]}</mark>"
            for vote, winner in zip(cast, winners, strict=True)
        ]
        swatch = f'<i class="swatch" style="background:{colour}"></i>'
        rows.append(row(swatch + escape(spoken(source)), cells))
    if step.pseudo_labels is not None:
        rows.append(row("pseudo-label", [names[winner] for winner in winners], "sum"))
    rows.append(row("answer", [verdict(p.prediction, p.label) for p in step.predictions], "sum"))
    return (
        "<h3>How the sources voted on the last batch</h3>"
        + note("Highlighted votes lost. Scroll sideways for the rest of the batch.")
        + f'<div class="votes" tabindex="0"><table>{"".join(rows)}</table></div>'
    )


def _changes(result: Result, steps: Sequence[Step]) -> list[str]:
    every = pairs(steps)
    fixed = [pair for pair in every if pair[1].is_fixed]
    broken = [pair for pair in every if pair[1].is_broken]
    unscored = [pair for pair in every if not pair[1].label]
    unscored.sort(key=lambda pair: pair[1].prediction == pair[1].frozen_prediction)
    parts = []
    if result.accuracy is not None and not plots.is_frozen(result):
        parts.append(gallery(f"Adaptation fixed {counted(len(fixed), 'picture')}", fixed))
        parts.append(gallery(f"Adaptation broke {counted(len(broken), 'picture')}", broken))
    if unscored:
        parts.append(
            gallery(f"Answers for {counted(len(unscored), 'unlabelled picture')}", unscored)
        )
    return parts


def _downloads(tab: str, result: Result, has_steps: bool) -> str:
    titles = {
        PREDICTIONS: "Predictions (CSV)",
        RUN: "The run (JSON)",
        "figures.zip": "Figures (zip)",
    }
    if has_steps and not result.partial_note and METHODS[result.method].is_stream:
        titles[STATE] = "What was learned (state)"
    links = (
        f'<a class="pick" href="#" {markup.action([tab, "download", name], once=True)}>{title}</a>'
        for name, title in titles.items()
    )
    return box("downloads", links)


def race_plot(figure: Figure, results: Mapping[str, Result], caption: str = "") -> str:
    return markup.plot(plots.render(figure), f"Plot of a race of {markup.listed(results)}", caption)


def _race(own: Sequence[Result], kept: Result | None) -> list[str]:
    parts = []
    if len(results := race.in_a_race([*own, *filter(None, [kept])])) > 1:
        caption = "; ".join(
            f"{name}: {result.accuracy:.0%}" if result.accuracy is not None else name
            for name, result in results.items()
        )
        caption += f". The rest of this page is about {next(iter(results))}."
        parts.append(race_plot(race.figure(results), results, caption))
    for other in (other for other in own if not race.share_a_stream(own[0], other)):
        about = f"{other.method} on {other.data or 'other pictures'}"
        parts.append(f"<div><h3>Saved with it: {escape(about)}</h3>{headline(other)}</div>")
    if kept and not race.share_a_stream(own[0], kept):
        text = "The run that you kept met other pictures, or another order, so it is not in a race."
        parts.append(note(text, "warning"))
    return parts


def _described(result: Result) -> str:
    """A result names its inputs, since the controls may have moved on."""
    changes = result.settings.changes()
    unsaid = ("method", "pack", "sources", "joins", "labels", "device", "precision")
    more = "".join(f", {spoken(k)} {v}" for k, v in changes.items() if k not in unsaid)
    pictures = result.data or counted(result.total, "picture") + " of your own"
    return (
        f"{result.method} from {markup.listed(result.sources)} ({result.pack}) on {pictures}{more}."
    )


def details(seen: Sequence[Seen], has_ended: bool, tab: str, kept: Result | None = None) -> str:
    """Of the first run, beside its race with the others."""
    result, steps = seen[0].result, seen[0].steps
    pngs = figures(result, plots.live(result) | (plots.final(result) if has_ended else {}))
    parts = [
        box(
            "summary", [headline(result), _downloads(tab, result, bool(steps)) if has_ended else ""]
        )
    ]
    parts.append(note(_described(result)))
    parts += [note(warning, "warning") for warning in result.warnings]
    if joins := result.settings.joins:
        late = (f"{name} after batch {batch}" for name, batch in joins)
        parts.append(note(f"Joining late: {markup.listed(late)}. Reset forgets this."))
    first, *others = plotted(result, pngs)
    racing = _race([each.result for each in seen], kept)
    parts.append(
        box("plots", [*racing, first, *others[:1], map_view.feature_map(result), *others[1:]])
    )
    if steps and steps[-1].source_predictions is not None:
        parts.append(votes(result, steps[-1]))
    elif steps and not has_ended:
        parts.append(gallery("The latest pictures", pairs(steps[-8:])[-8:]))
    if steps and has_ended:
        parts += _changes(result, steps)
    return "".join(parts)
