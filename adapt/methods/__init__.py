"""The methods. Each is `start(models, settings) -> state` and `step(state, images) -> Outcome`.

A method sees pictures and never labels. Its state can be pickled. A state with an
`add(model)` takes in a source that joins in mid-stream; any other starts afresh.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from torch import Tensor

from adapt.errors import Refusal
from adapt.methods import (
    average,
    decision,
    entropy_weighting,
    geos,
    geos_plus,
    ges,
    ges_norm,
    ges_tent,
    jigen,
    lame,
    lowest_entropy,
    majority,
    norm,
    random_source,
    shot,
    t3a,
    tent,
    tepla,
    tepla_plus,
)
from adapt.methods.outcome import Outcome
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES
from adapt.models.networks import Model
from adapt.settings import Settings

# The settings that mean something to some methods only.
OWN_SETTINGS = (
    *("rate", "momentum", "optimiser", "restore", "skip_unused_gradients"),
    *("iterations", "scrambles", "move_backbone", "trace"),
)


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
    is_advanced: bool = False  # the page lists it under Advanced
    sees_frozen_votes: bool = False  # `step` gets those, S × N × C, in place of the pictures
    uses_labels: bool = False  # an oracle, whose answer scoring chooses
    variants: tuple[str, ...] = ()  # of the GeS network, if it cannot use all
    practises_puzzles: bool = False
    settings: tuple[str, ...] = OWN_SETTINGS  # those that it reads
    # Weights that move this far, over their size, in one batch or on one picture, give finite,
    # confident and meaningless answers. The default rates move them at most a tenth as far.
    wildest_movement: float = 0.08

    def ignores(self, setting: str) -> bool:
        if setting == "joins":
            return self.kind != "sources"
        return setting in OWN_SETTINGS and setting not in self.settings

    def applicable(self, settings: Settings) -> Settings:
        """With those that it would ignore back at their defaults."""
        usual = vars(Settings())
        return replace(settings, **{name: usual[name] for name in usual if self.ignores(name)})

    @property
    def is_frozen(self) -> bool:
        return self.name == FROZEN[self.kind].name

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


_WITH_PUZZLES: dict[str, Any] = {
    "kind": "ges",
    "rate": 1e-3,
    "variants": WITH_AUXILIARY_PUZZLES,
    "practises_puzzles": True,
    "wildest_movement": 0.24,
}
_LEARNING = ("rate", "optimiser", "restore")
_PRACTICE = ("rate", "iterations", "scrambles", "trace")
_AS_TEPLA: dict[str, Any] = {
    "rate": 5e-4,
    "needs_mixed_batches": True,
    "settings": (*_LEARNING, "momentum"),
}
_ON_VOTES: dict[str, Any] = {"sees_frozen_votes": True, "is_advanced": True, "settings": ()}

# fmt: off
register(Method(
    "average", "Frozen",
    "The source models as they were trained, with their answers averaged.",
    average.start, average.step, settings=(),
))
register(Method(
    "norm", "Statistics only",
    "Each batch is normalised by its own statistics; nothing is learned.",
    norm.start, norm.step, needs_mixed_batches=True, settings=(),
))
register(Method(
    "tent", "Tent",
    "Each source, by itself, learns to be surer of its own answers.",
    tent.start, tent.step, rate=1e-3, needs_mixed_batches=True, settings=_LEARNING,
))
register(Method(
    "tepla", "TEPLA (paper)",
    "The sources vote on a label for each picture, and each learns from the winning label.",
    tepla.start, tepla.step, **_AS_TEPLA,
))
register(Method(
    "tepla-plus", "TEPLA+ (ours)",
    "Unlike TEPLA, it first judges each picture by itself, lets similar pictures vote, and "
    "trusts and learns from a batch only as far as its classes look varied.",
    tepla_plus.start, tepla_plus.step, rate=2e-3, settings=(*_LEARNING, "skip_unused_gradients"),
))
register(Method(
    "ges", "Frozen GeS",
    "The puzzle-trained network as it was trained.",
    ges.start, ges.step, "ges", settings=(),
))
register(Method(
    "ges-norm", "Statistics only, one picture",
    "A little of the picture's own statistics is mixed into the network; nothing is learned.",
    ges_norm.start, ges_norm.step, "ges", variants=WITH_AUXILIARY_PUZZLES, settings=(),
))
register(Method(
    "ges-tent", "Tent, one picture",
    "The picture is a batch of its own, whose statistics remove its class along with its style.",
    ges_tent.start, ges_tent.step, "ges", rate=1e-3, variants=WITH_AUXILIARY_PUZZLES,
    settings=("rate", "iterations"),
))
register(Method(
    "geos", "GeOS (paper)",
    "A small block of the network learns to solve this picture's puzzles, then helps name it.",
    geos.start, geos.step, **_WITH_PUZZLES, settings=(*_PRACTICE, "momentum", "move_backbone"),
))
register(Method(
    "geos-plus", "GeOS+ (ours)",
    "Unlike GeOS, it also mixes the picture's own statistics into the network, poses only "
    f"{geos_plus.RECIPE.puzzles} of the puzzles, and looks again at two mirror images.",
    geos_plus.start, geos_plus.step, **_WITH_PUZZLES, settings=_PRACTICE,
))
register(Method(
    "geos-plus.one-view", "Statistics with puzzle steps",
    "GeOS+ without the mirror images, so that the puzzle steps can be judged by themselves.",
    geos_plus.start_with_one_view, geos_plus.step, **_WITH_PUZZLES, is_advanced=True,
    settings=_PRACTICE,
))
register(Method(
    "jigen-os", "JiGen with one-sample steps",
    "The whole backbone learns from this picture's puzzles. It needs a JiGen pack.",
    jigen.start, jigen.step, "ges", rate=1e-3, is_advanced=True, variants=("jigen",),
    wildest_movement=0.24,
    settings=("rate", "iterations"),
))
register(Method(
    "tepla-soft", "TEPLA, soft labels (paper)",
    "As TEPLA, but each source learns from the averaged probabilities and not from one label.",
    tepla.start, tepla.step, **_AS_TEPLA, is_advanced=True,
))
register(Method(
    "shot", "SHOT on each source",
    "Each source learns to give sure and varied answers that agree with the batch's clusters.",
    shot.start, shot.step, **_AS_TEPLA, is_advanced=True,
))
register(Method(
    "decision", "DECISION",
    "As SHOT, but on one blend of the sources, whose shares are learned too.",
    decision.start, decision.step, **_AS_TEPLA, is_advanced=True,
))
register(Method(
    "lame", "LAME on each source",
    "Similar pictures in a batch are pulled towards one answer; no weight changes.",
    lame.start, lame.step, is_advanced=True, settings=(),
))
register(Method(
    "t3a", "T3A on each source",
    "Each class is judged by the mean of the pictures that were surely of it; no weight changes.",
    t3a.start, t3a.step, is_advanced=True, settings=(),
))
register(Method(
    "majority", "Majority vote", "Each frozen source casts one vote.",
    majority.start, majority.step, **_ON_VOTES,
))
register(Method(
    "lowest-entropy", "Lowest entropy", "Each picture is answered by the surest frozen source.",
    lowest_entropy.start, lowest_entropy.step, **_ON_VOTES,
))
register(Method(
    "entropy-weighting", "Entropy weighting", "The surer a frozen source, the more it counts.",
    entropy_weighting.start, entropy_weighting.step, **_ON_VOTES,
))
register(Method(
    "random-source", "Random source", "Each batch is answered by one frozen source, by chance.",
    random_source.start, random_source.step, **_ON_VOTES,
))
register(Method(
    "best-source", "Best source (oracle: uses the labels)",
    "Each batch is answered by the frozen source that the labels show to be best on it.",
    average.start, average.step, is_advanced=True, uses_labels=True, settings=(),
))
# fmt: on

BUILT_IN = tuple(METHODS.values())
FROZEN = {"sources": METHODS["average"], "ges": METHODS["ges"]}
