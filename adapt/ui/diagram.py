"""A method's parts and formulas, with what each did to the last batch."""

import tomllib
from collections.abc import Callable, Collection
from html import escape
from typing import Any

import numpy as np

from adapt.methods import METHODS
from adapt.paths import ASSETS
from adapt.scoring import Step
from adapt.serving.sessions.folder import FolderSession
from adapt.ui import markup
from adapt.ui.markup import box, counted, spoken

_DIAGRAMS = tomllib.loads((ASSETS / "diagrams.toml").read_text("utf-8"))
_SYMBOLS = {
    "<sub>s</sub>": "s: a source",
    "′": "a prime: adapted",
    " z ": "z: features",
    "(z,": "z: features",
    "γ": "γ, β: BatchNorm's scale and shift",
    "μ": "μ, σ: mean and deviation of the features",
    "H(": "H: entropy",
    "Θ": "Θ: the backbone",
    "Λ": "Λ: the small block",
    "P(": "P: the classifier",
    "A(": "A: the puzzle head",
    "ramp": "a: the answer for the picture alone; t: trust; k: the learners' share",
    "η": "η: the rate",
    "ŷ": "ŷ: the answer",
}


def parts(method: str) -> list[dict[str, Any]]:
    if method in _DIAGRAMS["methods"]:
        return [_DIAGRAMS["parts"][name] for name in _DIAGRAMS["methods"][method]]
    own = {"title": METHODS[method].title, "formula": "ŷ = step(state, x)", "tells": "answer"}
    return [_DIAGRAMS["parts"]["batch"], own]  # a student's method


def diagram(method: str, marked: Collection[int] = (), text: str = "", button: str = "") -> str:
    items = (
        f"<li{' aria-current=step' * (number in marked)}><b>{escape(part['title'])}"
        f"{' ↻' * part.get('loops', 0)}</b><span>{part['formula']}</span></li>"
        for number, part in enumerate(parts(method))
    )
    formulas = "".join(part["formula"] for part in parts(method))
    key = "; ".join(meaning for symbol, meaning in _SYMBOLS.items() if symbol in formulas)
    walk = markup.button(button, ["folder", "next_part", len(parts(method))]) if button else ""
    said = f'<span role="status">{escape(text or key)}</span>'
    label = escape(f"The parts of {METHODS[method].title}")
    return box(
        "diagram", [f'<ol aria-label="{label}">{"".join(items)}</ol>', box("told", [walk, said])]
    )


def of_folder(session: FolderSession) -> str:
    shown, method, part = session.shown, session.form.method, session.part
    if not shown or part is None or session.is_stale or not all(shown.counts):
        return diagram(method, button="Step through it")
    run, batch = shown.streams[0].work.run, shown.counts[0]
    assert run is not None
    text = f"Batch {batch}: {told(method, part, run.steps[batch - 1])}"
    return diagram(method, [part], text, "Next part")


def _by_source(values: dict[str, float], form: str) -> str:
    return ", ".join(f"{spoken(name)} {value:{form}}" for name, value in values.items())


def _votes(step: Step) -> str:
    if step.votes is None:
        return ""
    same = int(np.all(step.votes == step.votes[0], axis=0).sum())
    return f"All the sources gave the same answer for {same} of {len(step.pictures)} pictures."


def _labels(step: Step) -> str:
    if step.pseudo_labels is None:
        return "Each source finds labels of its own."
    classes = len(set(step.pseudo_labels.tolist()))
    return f"The pictures got {classes} different labels, none of them from the real ones."


def _answer(step: Step) -> str:
    changed, scores = (
        sum(p.prediction != p.frozen_prediction for p in step.predictions),
        step.scores,
    )
    text = f"{counted(changed, 'answer')} of {len(step.pictures)} differ from the frozen ones."
    if scores.accuracy is None:
        return text
    return f"{text} Right: {scores.accuracy:.0%}; frozen {scores.frozen_accuracy:.0%}."


_TELLINGS: dict[str, Callable[[Step], str]] = {
    "batch": lambda step: f"{counted(len(step.pictures), 'picture')} came, without labels.",
    "statistics": lambda step: f"The statistics come from these {len(step.pictures)} pictures.",
    "votes": _votes,
    "labels": _labels,
    "agreement": lambda step: (
        f"Agreement with the vote: {_by_source(step.scores.agreement, '.0%')}."
    ),
    "confidence": lambda step: f"The answers are {step.scores.confidence:.0%} sure on average.",
    "gradients": lambda step: f"Gradient norms: {_by_source(step.scores.gradient_norms, '.2f')}.",
    "trust": lambda step: f"This batch is trusted {step.scores.trust or 0:.0%}.",
    "answer": _answer,
}


def told(method: str, number: int, step: Step) -> str:
    part = parts(method)[number]
    return _TELLINGS[part["tells"]](step) if "tells" in part else f"{part['title']}."
