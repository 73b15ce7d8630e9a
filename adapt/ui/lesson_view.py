"""A lesson as HTML: its question, its runs and its explanation."""

from collections.abc import Callable, Mapping, Sequence
from html import escape

from adapt.data import catalogue
from adapt.data.target import TargetSet
from adapt.engine.run import arriving
from adapt.methods import METHODS
from adapt.models.loader import load_puzzles
from adapt.models.pack import Pack
from adapt.report import plots, race
from adapt.serving.lesson_runs import Verdict
from adapt.serving.streams import Seen
from adapt.settings import parse
from adapt.teaching.lessons import Lesson, Pick, View
from adapt.teaching.measures import measure
from adapt.ui import diagram, map_view, markup, single_view, stream_view
from adapt.ui.markup import box, listed, note, spoken

Runs = Mapping[str, Seen]


def _paragraphs(text: str) -> str:
    return "".join(f"<p>{escape(part)}</p>" for part in text.strip().split("\n\n"))


def question(lesson: Lesson) -> str:
    runs = [values for _, values in lesson.plan(lesson.picks()[0]).values()]
    methods = dict.fromkeys(METHODS[values["method"]].title for values in runs)
    packs = dict.fromkeys(values["pack"] for values in runs)
    used = f"Method: {'; '.join(methods)}. Pack: {listed(packs)}."
    return box(
        "lesson-text",
        [f"<h2>{escape(lesson.title)}</h2>", _paragraphs(lesson.question), note(used)],
    )


def before(lesson: Lesson, pick: Pick, pack: Pack) -> str:
    """What the run will meet, and with what."""
    data, values = next(iter(lesson.plan(pick).values()))
    pictures = arriving(catalogue.named_target(data, pack.classes), parse(values))[:16]
    first = box("cards", (box("card", [markup.thumbnail(p, 96, p.label)]) for p in pictures))
    shown = (
        "" if lesson.shows_styles else f"<h3>The first pictures, as the models get them</h3>{first}"
    )
    return f"<h3>The method</h3>{diagram.diagram(values['method'])}{shown}"


def styles(classes: tuple[str, ...], chosen: str) -> str:
    """One class in every style."""
    buttons = (
        markup.button(spoken(name), ["learn", "set", "style", name], is_pressed=name == chosen)
        for name in classes
    )

    def column(style: str, target: TargetSet) -> str:
        some = [picture for picture in target.pictures if picture.label == chosen][:2]
        images = "".join(markup.thumbnail(p, 128, f"{chosen}, as a {style}") for p in some)
        return f"<figure><div>{images}</div><figcaption>{style}</figcaption></figure>"

    columns = (
        column(style, catalogue.named_target(f"sample:{style}", classes))
        for style in reversed(catalogue.SAMPLE_DOMAINS)
    )
    return box("pills", ["<b>One class, four styles:</b>", *buttons]) + box("styles", columns)


def _matrix(runs: Runs, pack: Pack) -> str:
    def cell(share: float | None) -> str:
        if share is None:
            return "<td>–</td>"
        kind = "heat deep" if share > 0.8 else "heat"
        return f'<td class="{kind}" style="--share:{share:.2f}">{share:.0%}</td>'

    heads = "".join(
        f'<th scope="col">{escape(name)}<small>{seen.result.images} pictures</small></th>'
        for name, seen in runs.items()
    )
    own = '<th scope="col">its own style<small>validation</small></th>'
    rows = [f"<tr><th>trained on ↓</th>{own}{heads}</tr>"]
    for source in next(iter(runs.values())).result.sources:
        shares = [
            measure(seen.result, f"frozen_accuracy.{source}")
            if source in seen.result.sources
            else None
            for seen in runs.values()
        ]
        entry = pack.manifest.sources.get(source)
        cells = map(cell, [entry.validation_accuracy if entry else None, *shares])
        rows.append(f'<tr><th scope="row">{escape(spoken(source))}</th>{"".join(cells)}</tr>')
    return f'<table class="matrix">{"".join(rows)}</table>'


def _outcomes(runs: Runs, pack: Pack) -> str:
    """How often each run fixes, leaves and breaks the frozen answer, and a picture of each."""
    count = min(seen.result.images for seen in runs.values())
    columns = [stream_view.pairs(seen.steps)[:count] for seen in runs.values()]
    kinds: dict[str, Callable[[stream_view.Pair], bool]] = {
        "Fixed": lambda pair: pair[1].is_fixed,
        "Broken": lambda pair: pair[1].is_broken,
        "Changed, still wrong": lambda pair: (
            pair[1].prediction != pair[1].frozen_prediction
            and not (pair[1].is_fixed or pair[1].is_broken)
        ),
        "Unchanged": lambda pair: pair[1].prediction == pair[1].frozen_prediction,
    }
    heads = "".join(f'<th scope="col">{escape(name)}</th>' for name in runs)
    rows = [f"<tr><td></td><th>such as</th>{heads}</tr>"]
    for kind, applies in kinds.items():
        found_in = [sum(applies(column[n]) for column in columns) for n in range(count)]
        example = found_in.index(max(found_in)) if any(found_in) else None
        picture = "none" if example is None else markup.thumbnail(columns[0][example][0], 72)
        cells = []
        for column in columns:
            times = f"<b>{sum(map(applies, column))} of {count}</b>"
            found = None if example is None else column[example][1]
            said = f"<br>{stream_view.verdict(found.prediction, found.label)}" if found else ""
            cells.append(f"<td>{times}{said}</td>")
        rows.append(f'<tr><th scope="row">{kind}</th><td>{picture}</td>{"".join(cells)}</tr>')
    return f'<table class="matrix">{"".join(rows)}</table>'


def _puzzles(runs: Runs, pack: Pack) -> str:
    pairs, puzzles = stream_view.pairs(next(iter(runs.values())).steps)[:4], load_puzzles(pack)[:4]
    return "".join(single_view.strip(picture.image(111), puzzles) for picture, _ in pairs)


_TABLES = {"matrix": _matrix, "outcomes": _outcomes, "puzzles": _puzzles}


def _shown(view: View, every: Runs, pack: Pack) -> list[str]:
    runs = {name: every[name] for name in view.runs or every}
    if view.show in _TABLES:
        table = _TABLES[view.show](runs, pack)
        return [f"<figure>{table}<figcaption>{escape(view.caption)}</figcaption></figure>"]
    results = {name: seen.result for name, seen in runs.items()}
    if view.show == "race":
        return [stream_view.race_plot(race.figure(results, view.source), results, view.caption)]
    if view.show == "map":
        return [
            map_view.feature_map(result, f"Feature map: {name}") for name, result in results.items()
        ]
    return [
        markup.plot(
            plots.render(draw(result)), f"Plot of {spoken(view.show)}: {name}", view.caption
        )
        for name, result in results.items()
        if (draw := (plots.live(result) | plots.final(result)).get(view.show))
    ]


def results(lesson: Lesson, pack: Pack, seen: Sequence[Seen]) -> str:
    runs = dict(zip(lesson.runs, seen, strict=True))
    return box("plots", [part for view in lesson.views for part in _shown(view, runs, pack)])


def outcome(
    lesson: Lesson, guess: str | None, is_exercise: bool, verdicts: Sequence[Verdict]
) -> str:
    if is_exercise:
        return note("This run has your own settings. See below which claims still hold.", "saved")
    if not all(verdict.holds for verdict in verdicts):
        return note("This run did not go as the lesson expects. See the claims below.", "warning")
    said = (
        "You guessed right" if guess == lesson.answer else f"You guessed “{guess}”. The answer is"
    )
    return note(f"{said}: “{lesson.answer}”. The reasons are under the plots.", "saved")


def explanation(lesson: Lesson, verdicts: Sequence[Verdict], is_exercise: bool) -> str:
    """The lesson's reasons are for its own run, and only if that bears out every claim."""
    claims = "".join(
        f'<li><span class="right">✓</span> {escape(v.text)} <b>Here: {v.figures}.</b></li>'
        if v.holds
        else f'<li><span class="wrong">✗ Not so in this run:</span> “{escape(v.text)}” '
        f"<b>Here: {v.figures}.</b></li>"
        for v in verdicts
    )
    if is_exercise or not all(verdict.holds for verdict in verdicts):
        parts = [f"<h3>The lesson's claims, on this run</h3><ul>{claims}</ul>"]
    else:
        parts = [f"<h3>Why</h3><ul>{claims}</ul>", _paragraphs(lesson.explanation)]
    if lesson.exercise:
        parts.append(f"<p><b>Your turn.</b> {escape(lesson.exercise)}</p>")
    return box("lesson-text explanation", parts)
