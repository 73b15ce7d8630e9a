"""GeOS+: the picture's own statistics, a few of its puzzles, and two more looks.

A picture's channel statistics carry its style, so mixing them into every BatchNorm layer takes
some of the style out. The puzzle steps are GeOS's, on fewer scrambles and the last layer of the
auxiliary block. They leave its running statistics alone: a scramble's do not suit a whole picture.
"""

from collections.abc import Sequence
from dataclasses import replace

from adapt.methods import geos
from adapt.methods.geos import step
from adapt.methods.method import PRACTICE, Method, register
from adapt.models import norms
from adapt.models.family import Family
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES
from adapt.models.networks import Model
from adapt.settings import Settings

RECIPE = geos.Recipe(
    backbone_norm=norms.OwnMixedIn(0.15),
    puzzles=4,
    learning_layers=("aux.conv2", "aux.bn2", "puzzle."),
    moves_statistics=False,
    other_views=True,
)


def start(models: Sequence[Model], settings: Settings) -> geos.State:
    return geos.start(models, settings, RECIPE)


def start_with_one_view(models: Sequence[Model], settings: Settings) -> geos.State:
    return geos.start(models, settings, replace(RECIPE, other_views=False))


register(
    Method(
        "geos-plus",
        "GeOS+ (ours)",
        "Unlike GeOS, it also mixes the picture's own statistics into the network, poses only "
        f"{RECIPE.puzzles} of the puzzles, and looks again at two mirror images.",
        start,
        step,
        family=Family.ONE_PICTURE,
        variants=WITH_AUXILIARY_PUZZLES,
        rate=1e-3,
        practises_puzzles=True,
        wildest_movement=0.24,
        settings=PRACTICE,
        diagram="own-statistics scramble puzzle-loss block-step three-views",
        place=10,
    )
)


register(
    Method(
        "geos-plus.one-view",
        "Statistics with puzzle steps",
        "GeOS+ without the mirror images, so that the puzzle steps can be judged by themselves.",
        start_with_one_view,
        step,
        family=Family.ONE_PICTURE,
        variants=WITH_AUXILIARY_PUZZLES,
        rate=1e-3,
        practises_puzzles=True,
        wildest_movement=0.24,
        is_advanced=True,
        settings=PRACTICE,
        diagram="own-statistics scramble puzzle-loss block-step classify",
        place=11,
    )
)
