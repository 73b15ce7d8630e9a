"""How a method describes itself."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from torch import Tensor

from adapt.errors import Refusal
from adapt.methods.outcome import Outcome
from adapt.models.family import Family
from adapt.models.source import Classifier, Source
from adapt.settings import Settings

LEARNING = ("rate", "optimiser", "restore")
PRACTICE = ("rate", "iterations", "scrambles", "trace")
# The settings that mean something to some methods only.
OWN_SETTINGS = (*LEARNING, *PRACTICE, "momentum", "skip_unused_gradients", "move_backbone")


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    summary: str
    start: Callable[[Sequence[Any], Settings], Any]
    step: Callable[[Any, Tensor], Outcome]
    _: KW_ONLY
    family: Family = Family.STREAM
    rate: float | None = None  # None when it takes no gradient steps
    settings: tuple[str, ...] = OWN_SETTINGS  # those that it reads
    needs: tuple[Callable[[Source], str | None], ...] = ()  # each says what a source lacks
    variants: tuple[str, ...] = ()  # of the GeS network, if it cannot use all
    needs_mixed_batches: bool = False
    is_frozen: bool = False
    sees_frozen_votes: bool = False  # `step` gets those, S × N × C, in place of the pictures
    uses_labels: bool = False  # an oracle, whose answer scoring chooses
    practises_puzzles: bool = False
    # Weights that move this far, over their size, in one batch or on one picture, give finite,
    # confident and meaningless answers. The default rates move them at most a tenth as far.
    wildest_movement: float = 0.08
    diagram: str = ""  # the names of its parts in assets/diagrams.toml
    stock_diagram: str = ""  # if it takes other steps on models that are not a pack's
    is_advanced: bool = False  # the page lists it under Advanced
    place: int = 100  # in lists

    @property
    def is_stream(self) -> bool:
        return self.family is Family.STREAM

    @property
    def learns_from_each_picture(self) -> bool:
        return not (self.is_stream or self.is_frozen)

    def ignores(self, setting: str) -> bool:
        if setting == "joins":
            return not self.is_stream
        return setting in OWN_SETTINGS and setting not in self.settings

    def applicable(self, settings: Settings) -> Settings:
        """With those that it would ignore back at their defaults."""
        usual = vars(Settings())
        return replace(settings, **{name: usual[name] for name in usual if self.ignores(name)})

    def check_settings(self, settings: Settings) -> None:
        for name in filter(self.ignores, settings.changes()):
            user = next(other.name for other in METHODS.values() if not other.ignores(name))
            raise Refusal(
                f"{self.name} would ignore the setting {name}: leave it out, or choose a method "
                f"that uses it, such as {user}."
            )

    def check_models(self, models: Sequence[Classifier]) -> None:
        for source in (model for model in models if isinstance(model, Source)):
            for lack in filter(None, (need(source) for need in self.needs)):
                raise Refusal(f"{self.name} does not suit {source.name}, which {lack}.")


METHODS: dict[str, Method] = {}


def register(method: Method) -> Method:
    listed = sorted((METHODS | {method.name: method}).values(), key=lambda each: each.place)
    METHODS.clear()
    METHODS.update({each.name: each for each in listed})
    return method


def find(name: str) -> Method:
    if name not in METHODS:
        raise Refusal(f"There is no method '{name}': choose from {', '.join(METHODS)}.")
    return METHODS[name]
