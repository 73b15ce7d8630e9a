"""One picture's puzzles and answers as HTML."""

from collections.abc import Sequence
from html import escape

import matplotlib
import numpy as np
from PIL import Image

from adapt.data.picture import Picture
from adapt.engine.single import Answer, Snapshot
from adapt.models.puzzles import TURNS, Puzzle
from adapt.report import plots
from adapt.ui import diagram, markup
from adapt.ui.markup import box, counted, listed, note, spoken

_WHOLE = list(range(9))
_CLASSES_SHOWN = 7
_NOTICEABLE = 0.01


def _tiles(puzzle: Puzzle, numbered: bool = False) -> str:
    """The picture itself is sent once, as the --picture of an enclosing element."""
    order, turns = (_WHOLE, puzzle) if isinstance(puzzle, int) else (puzzle, 0)
    cells = (
        f'<i style="background-position:{tile % 3 * 50}% {tile // 3 * 50}%">'
        f"{f'<b>{tile + 1}</b>' if numbered else ''}</i>"
        for tile in order
    )
    if isinstance(puzzle, int):
        label, look = f"The picture turned by {90 * turns} degrees", "tiles whole"
    else:
        label, look = (
            f"The picture's tiles in the order {', '.join(str(t + 1) for t in order)}",
            "tiles",
        )
    style = f' style="rotate:{-90 * turns}deg"' * bool(turns)
    return f'<span class="{look}"{style} role="img" aria-label="{label}">{"".join(cells)}</span>'


def _large(puzzle: Puzzle, caption: str) -> str:
    tiles = _tiles(puzzle, numbered=not isinstance(puzzle, int))
    return f"<figure>{tiles}<figcaption>{caption}</figcaption></figure>"


def _undone(puzzle: Puzzle, guessed: Puzzle) -> Puzzle:
    if isinstance(puzzle, int) and isinstance(guessed, int):
        return (puzzle - guessed) % TURNS
    return np.array(puzzle)[np.argsort(guessed)].tolist()


def _on_picture(image: Image.Image, kind: str, parts: Sequence[str]) -> str:
    style = f"--picture:url({markup.image_uri(image)})"
    return f'<div class="{kind}" style="{style}">{"".join(parts)}</div>'


def puzzles(
    picture: Picture, size: int, permutations: Sequence[Puzzle], single: Snapshot | None
) -> str:
    posed = single.posed if single else []
    chosen = single.guess.puzzle if single and single.guess else None
    buttons = (
        f"<button {markup.action(['image', 'choose_puzzle', index])} "
        f'aria-label="Puzzle {index + 1}" '
        f'aria-pressed="{str(index == chosen).lower()}" class="{"posed" * (index in posed)}">'
        f"{_tiles(order)}<small>{index + 1}</small></button>"
        for index, order in enumerate(permutations)
    )
    text = f"Its {len(permutations)} puzzles: click one to see the network's guess."
    if 0 < len(posed) < len(permutations):
        text += f" This method practises the {len(posed)} with a bold number."
    is_turned = isinstance(permutations[0], int)
    seen = f"{escape(picture.file.rpartition('/')[2])}, as the network sees it"
    cut = _large(0 if is_turned else _WHOLE, seen + ", cut 3×3" * (not is_turned))
    grid = f"<div>{note(text)}{box('grid', buttons)}</div>"
    return _on_picture(picture.image(size), "puzzles", [cut, grid])


def strip(image: Image.Image, permutations: Sequence[Puzzle]) -> str:
    return _on_picture(image, "puzzle-strip", [_tiles(puzzle) for puzzle in (0, *permutations)])


def guess(image: Image.Image, single: Snapshot | None) -> str:
    if single is None or (found := single.guess) is None:
        return ""
    permutations, chosen = single.puzzles, found.puzzle
    parts = [_large(permutations[chosen], f"<b>Puzzle {chosen + 1}</b>")]
    for when, probabilities in (("Before", found.before), ("After", found.after)):
        if probabilities is None:
            continue
        best = int(probabilities.argmax())
        verdict = (
            '<span class="right">✓</span>' if best == chosen else '<span class="wrong">✗</span>'
        )
        caption = (
            f"{when} the steps it guesses <b>puzzle {best + 1}</b> {verdict} "
            f"({probabilities[best]:.0%} sure), and so puts it back like this"
        )
        parts.append(_large(_undone(permutations[chosen], permutations[best]), caption))
    return _on_picture(image, "guess", parts)


def _activation(image: Image.Image, answer: Answer, when: str, classes: Sequence[str]) -> str:
    heat = Image.fromarray(answer.activation).resize(image.size, Image.Resampling.BICUBIC)
    colours = matplotlib.colormaps["inferno"](np.asarray(heat).clip(0, 1), bytes=True)
    blended = Image.blend(image.convert("L").convert("RGB"), Image.fromarray(colours[..., :3]), 0.6)
    text = escape(f"{when}: where it sees “{spoken(classes[answer.choice])}”")
    picture = f'<img src="{markup.image_uri(blended)}" alt="Class activation map. {text}">'
    return f"<figure>{picture}<figcaption>{text}</figcaption></figure>"


def _bar(when: str, share: float) -> str:
    bar = f'<span class="bar {when.lower()}" style="--share:{share:.3f}"></span>'
    return f"<td>{bar}{share:.0%}</td>"


def _bars(classes: Sequence[str], answers: dict[str, Answer]) -> str:
    highest = np.max([answer.probabilities for answer in answers.values()], 0)
    rows = [f"<tr><td></td>{''.join(f'<th>{when}</th>' for when in answers)}</tr>"]
    for index in sorted(np.argsort(-highest)[:_CLASSES_SHOWN]):
        cells = (_bar(when, answer.probabilities[index]) for when, answer in answers.items())
        rows.append(
            f'<tr><th scope="row">{escape(spoken(classes[index]))}</th>{"".join(cells)}</tr>'
        )
    return f'<table class="bars">{"".join(rows)}</table>'


def _verdict(single: Snapshot, classes: Sequence[str]) -> str:
    before, after = single.frozen, single.adapted
    was, now = spoken(classes[before.choice]), spoken(classes[after.choice])
    sure, surer = before.probabilities[before.choice], after.probabilities[after.choice]
    if single.plan.method.is_frozen:
        return f"Without adapting, it says {was} ({sure:.0%})."
    if was != now:
        return f"Adapting changed the answer from {was} ({sure:.0%}) to {now} ({surer:.0%})."
    if np.abs(after.probabilities - before.probabilities).max() < _NOTICEABLE:
        return f"Nothing changed: it says {now} ({surer:.0%}), as it did before adapting."
    return f"The answer did not change: still {now}, from {sure:.0%} to {surer:.0%} sure."


def answers(image: Image.Image, single: Snapshot | None, classes: Sequence[str]) -> str:
    choice = f"It can only choose among {listed(classes, 'and')}, whatever the picture shows."
    if single is None:
        return '<h2 class="verdict">Press Run to adapt to this picture.</h2>' + note(choice)
    shown = {"Before": single.frozen}
    if not single.plan.method.is_frozen and single.has_advanced:
        shown["After"] = single.adapted
        index = single.adapted.choice
        own = single.adapted.probabilities[index] - single.unstepped.probabilities[index]
        steps = counted(single.iterations, "puzzle step" if single.posed else "step")
        if single.plan.method.rate is not None:
            choice = f"The {steps} alone moved that class by {100 * own:+.1f} points. {choice}"
    verdict = _verdict(single, classes) if len(shown) > 1 or single.plan.method.is_frozen else ""
    maps = [_activation(image, answer, when, classes) for when, answer in shown.items()]
    return (
        f'<h2 class="verdict">{escape(verdict or "Press Run to adapt to this picture.")}</h2>'
        + note(choice)
        + box("answers", [_bars(classes, shown), *maps])
    )


def method(name: str, single: Snapshot | None, is_stepping: bool) -> str:
    """Its diagram, with the parts marked that the last click ran."""
    parts = diagram.parts(name)
    if single is None or not single.has_advanced:
        return diagram.diagram(name)
    if not (is_stepping and single.iterations):
        return diagram.diagram(name, [len(parts) - 1])
    text = f"Step {single.iterations}"
    if single.losses:
        text += f" took the puzzle loss from {single.losses[-2]:.2f} to {single.losses[-1]:.2f}"
    loop = [number for number, part in enumerate(parts) if part.get("loops")]
    return diagram.diagram(name, loop, f"{text}. Below is what it would answer if it stopped here.")


def progress(single: Snapshot | None) -> str:
    if single is None or not (single.iterations and single.losses):
        return ""
    losses, solved = single.losses, single.solved
    figures = plots.puzzle_progress(losses, solved, single.plan.settings.iterations)
    captions = (
        f"Puzzle loss went from {losses[0]:.2f} to {losses[-1]:.2f}.",
        f"Puzzles solved went from {solved[0]:.0%} to {solved[-1]:.0%} of {len(single.posed)}.",
    )
    drawn = (
        markup.plot(plots.render(figure), caption, caption)
        for figure, caption in zip(figures, captions, strict=True)
    )
    same_mode = "Every point is measured in the same BatchNorm mode, so the gain is the steps' own."
    return box("plots small", drawn) + note(same_mode)
