"""A method's parts and formulas, with what each did to the last batch."""

import tomllib
from collections.abc import Callable, Collection
from html import escape
from typing import Any

import numpy as np

from adapt.evaluation.scoring import Step
from adapt.methods import METHODS
from adapt.paths import ASSETS
from adapt.serving.sessions.folder import FolderSession
from adapt.ui import markup
from adapt.ui.markup import box, counted, spoken

_PARTS = tomllib.loads((ASSETS / "diagrams.toml").read_text("utf-8"))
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
    "early on": "a: the anchor's answer; t: how much surer the learner is; k: its greatest share",
    "η": "η: the rate",
    "ŷ": "ŷ: the answer",
}


def parts(method: str, is_stock: bool = False) -> list[dict[str, Any]]:
    described = METHODS[method]
    if names := (is_stock and described.stock_diagram) or described.diagram:
        return [_PARTS[name] for name in names.split()]
    own = {"title": described.title, "formula": "ŷ = step(state, x)", "tells": "answer"}
    return [_PARTS["batch"], own]


def diagram(
    method: str,
    marked: Collection[int] = (),
    text: str = "",
    button: str = "",
    is_stock: bool = False,
) -> str:
    every = parts(method, is_stock)
    items = (
        f"<li{' aria-current=step' * (number in marked)}><b>{escape(part['title'])}"
        f"{' ↻' * part.get('loops', 0)}</b><span>{part['formula']}</span></li>"
        for number, part in enumerate(every)
    )
    formulas = "".join(part["formula"] for part in every)
    key = "; ".join(meaning for symbol, meaning in _SYMBOLS.items() if symbol in formulas)
    walk = markup.button(button, ["folder", "next_part", len(every)]) if button else ""
    said = f'<span role="status">{escape(text or key)}</span>'
    label = escape(f"The parts of {METHODS[method].title}")
    return box(
        "diagram", [f'<ol aria-label="{label}">{"".join(items)}</ol>', box("told", [walk, said])]
    )


def of_folder(session: FolderSession) -> str:
    shown, method, part = session.shown, session.form.method, session.part
    is_stock = session.form.pack in session.service.stock
    if not shown or part is None or session.is_stale or not all(shown.counts):
        return diagram(method, button="Step through it", is_stock=is_stock)
    run, batch = shown.streams[0].work.run, shown.counts[0]
    assert run is not None
    text = f"Batch {batch}: {_told(parts(method, is_stock)[part], run.steps[batch - 1])}"
    return diagram(method, [part], text, "Next part", is_stock)


def _by_source(values: dict[str, float], form: str) -> str:
    return ", ".join(f"{spoken(name)} {value:{form}}" for name, value in values.items())


def _votes(step: Step) -> str:
    if step.source_predictions is None:
        return ""
    same = int(np.all(step.source_predictions == step.source_predictions[0], axis=0).sum())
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


def _told(part: dict[str, Any], step: Step) -> str:
    return _TELLINGS[part["tells"]](step) if "tells" in part else f"{part['title']}."
