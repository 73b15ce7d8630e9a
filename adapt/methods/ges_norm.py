"""Statistics only, for one picture: some of its own mean and variance, and no step."""

from collections.abc import Sequence
from dataclasses import replace

from adapt.methods import geos, geos_plus
from adapt.methods.geos import step
from adapt.models.networks import Model
from adapt.settings import Settings

__all__ = ["start", "step"]


def start(models: Sequence[Model], settings: Settings) -> geos.State:
    recipe = replace(geos_plus.RECIPE, learning_layers=(), other_views=False)
    return geos.start(models, replace(settings, iterations=0), recipe)
