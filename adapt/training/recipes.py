"""The schedules of training."""

from dataclasses import dataclass, replace
from typing import Literal

from adapt.models.augment import Augmentation
from adapt.models.family import Family
from adapt.training.options import Options


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    optimiser: Literal["sgd", "nesterov", "adam"]
    rate: float
    fast_rate: float  # of the layers whose names start with one of `fast_layers`
    fast_layers: tuple[str, ...]
    weight_decay: float
    drop_at: float | None  # the progress at which the rate falls to a tenth; None decays smoothly
    augmentation: Augmentation
    layers: tuple[str, ...] = ("",)  # the starts of the names of those that learn
    mixes_styles: bool = False
    own_share: float = 0  # the most of a picture's own statistics in BatchNorm; needs `averages`
    averages: bool = False  # the weights of the second half, in place of choosing among them

    @property
    def learns_puzzles(self) -> bool:
        return "aux.".startswith(self.layers)

    def slowing(self, progress: float) -> float:
        if self.drop_at is None:
            return (1 + 10 * progress) ** -0.75
        return 1 if progress < self.drop_at else 0.1


_STRONG = Augmentation(least_area=0.5, degrees=15, restyles=True)
_HEAD = ("bottleneck.", "bn.", "classifier.")
_SOURCES = Recipe(50, 64, "nesterov", 1e-3, 1e-2, _HEAD, 1e-3, None, Augmentation(jitter=0))
_GES = Recipe(40, 128, "sgd", 1e-3, 1e-3, (), 5e-4, 0.8, Augmentation())
_LATE = tuple(f"backbone.layer{stage}." for stage in (2, 3, 4))
_POLISH = Recipe(
    epochs=8,
    batch_size=32,
    optimiser="nesterov",
    rate=2e-3,
    fast_rate=2e-3,
    fast_layers=(),
    weight_decay=5e-4,
    drop_at=1,  # never: averaging does that work
    augmentation=replace(_STRONG, least_area=0.35, distorts=True, shrink=0.72),
    # Not the auxiliary block: taught on shrunken scrambles, it forgets how to solve real ones.
    layers=(*_LATE, *_HEAD),
    mixes_styles=True,
    averages=True,
)
_RECIPES = {
    (Family.STREAM, "paper"): _SOURCES,
    (Family.STREAM, "strong"): replace(_SOURCES, epochs=60, augmentation=_STRONG),
    (Family.ONE_PICTURE, "paper"): _GES,
    (Family.ONE_PICTURE, "strong"): replace(_GES, epochs=25, augmentation=_STRONG),
    (Family.STREAM, "polish"): _POLISH,
    (Family.ONE_PICTURE, "polish"): replace(_POLISH, own_share=0.6),
    (Family.ONE_PICTURE, "predictive"): Recipe(
        6, 16, "adam", 1e-4, 1e-3, ("classifier.",), 1e-6, 4 / 6, Augmentation()
    ),
}
# These two run on frozen features, which are not augmented.
QUICK_HEAD = replace(_SOURCES, epochs=40)
QUICK_PUZZLE = Recipe(4, 32, "adam", 3e-4, 3e-3, ("puzzle.",), 0, 0.75, Augmentation())


def recipe_for(family: Family, options: Options) -> Recipe:
    recipe = _RECIPES[family, options.recipe]
    epochs, batch_size = options.epochs or recipe.epochs, options.batch_size or recipe.batch_size
    return replace(recipe, epochs=epochs, batch_size=batch_size)
