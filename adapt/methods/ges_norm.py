"""Statistics only, for one picture: some of its own mean and variance, and no step."""

from collections.abc import Sequence
from dataclasses import replace

from adapt.methods import geos, geos_plus
from adapt.methods.geos import step
from adapt.methods.method import Method, register
from adapt.models.family import Family
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES
from adapt.models.networks import Model
from adapt.settings import Settings


def start(models: Sequence[Model], settings: Settings) -> geos.State:
    recipe = replace(geos_plus.RECIPE, learning_layers=(), other_views=False)
    return geos.start(models, replace(settings, iterations=0), recipe)


register(
    Method(
        "ges-norm",
        "Statistics only, one picture",
        "A little of the picture's own statistics is mixed into the network; nothing is learned.",
        start,
        step,
        family=Family.ONE_PICTURE,
        variants=WITH_AUXILIARY_PUZZLES,
        settings=(),
        diagram="own-statistics features classify",
        place=7,
    )
)
