"""GeOS+: the picture's own statistics, a few of its puzzles, and a second look.

A picture's channel statistics carry its style, so mixing them into every BatchNorm layer takes
some of the style out. The puzzle steps are GeOS's, on fewer scrambles. They leave the auxiliary
block's running statistics alone: those of scrambles do not suit a whole picture.
"""

from collections.abc import Sequence

from adapt.methods import geos
from adapt.methods.geos import step
from adapt.models import norms
from adapt.models.networks import Model
from adapt.settings import Settings

__all__ = ["start", "step"]

RECIPE = geos.Recipe(norms.OwnMixedIn(0.1), puzzles=6, moves_statistics=False, second_view=True)


def start(models: Sequence[Model], settings: Settings) -> geos.State:
    return geos.start(models, settings, RECIPE)
