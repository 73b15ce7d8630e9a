"""The methods. Each is `start(models, settings) -> state` and `step(state, images) -> Outcome`.

A method sees pictures and never labels. Its state can be pickled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from adapt.errors import Refusal
from adapt.methods import average, geos, geos_plus, ges, norm, tent, tepla, tepla_plus
from adapt.methods.outcome import Outcome
from adapt.models.networks import Model
from adapt.settings import Settings


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    summary: str
    start: Callable[[Sequence[Model], Settings], Any]
    step: Callable[[Any, Tensor], Outcome]
    kind: Literal["sources", "ges"] = "sources"  # which of a pack's models it runs on
    rate: float | None = None  # None when it takes no gradient steps
    needs_mixed_batches: bool = False

    @property
    def is_frozen(self) -> bool:
        return self is FROZEN[self.kind]

    @property
    def learns_from_each_picture(self) -> bool:
        return self.kind == "ges" and not self.is_frozen


METHODS: dict[str, Method] = {}


def register(method: Method) -> Method:
    METHODS[method.name] = method
    return method


def find(name: str) -> Method:
    if name not in METHODS:
        raise Refusal(f"There is no method '{name}': choose from {', '.join(METHODS)}.")
    return METHODS[name]


# fmt: off
register(Method(
    "average", "Frozen",
    "The source models as they were trained, with their answers averaged.",
    average.start, average.step,
))
register(Method(
    "norm", "Statistics only",
    "Each batch is normalised by its own statistics; nothing is learned.",
    norm.start, norm.step, needs_mixed_batches=True,
))
register(Method(
    "tent", "Tent",
    "Each source, by itself, learns to be surer of its own answers.",
    tent.start, tent.step, rate=1e-3, needs_mixed_batches=True,
))
register(Method(
    "tepla", "TEPLA (paper)",
    "The sources vote on a label for each picture, and each learns from the winning label.",
    tepla.start, tepla.step, rate=5e-4, needs_mixed_batches=True,
))
register(Method(
    "tepla-plus", "TEPLA+ (ours)",
    "Unlike TEPLA, it first judges each picture by itself, lets similar pictures vote, and "
    "trusts and learns from a batch only as far as its classes look varied.",
    tepla_plus.start, tepla_plus.step, rate=2e-3,
))
register(Method(
    "tepla-soft", "TEPLA, soft labels (paper)",
    "As TEPLA, but each source learns from the averaged probabilities and not from one label.",
    tepla.start, tepla.step, rate=5e-4, needs_mixed_batches=True,
))
register(Method(
    "ges", "Frozen GeS",
    "The puzzle-trained network as it was trained.",
    ges.start, ges.step, "ges",
))
register(Method(
    "geos", "GeOS (paper)",
    "A small block of the network learns to solve this picture's 30 puzzles, then helps name it.",
    geos.start, geos.step, "ges", rate=1e-3,
))
register(Method(
    "geos-plus", "GeOS+ (ours)",
    "Unlike GeOS, it also mixes the picture's own statistics into the network, poses only "
    f"{geos_plus.RECIPE.puzzles} of the puzzles, and looks again at an enlarged mirror image.",
    geos_plus.start, geos_plus.step, "ges", rate=1e-3,
))
# fmt: on

FROZEN = {"sources": METHODS["average"], "ges": METHODS["ges"]}
