"""GeOS+: the picture's own statistics, a few of its puzzles, and two more looks.

A picture's channel statistics carry its style, so mixing them into every BatchNorm layer takes
some of the style out. The puzzle steps are GeOS's, on fewer scrambles and the last layer of the
auxiliary block. They leave its running statistics alone: a scramble's do not suit a whole picture.
"""

from collections.abc import Sequence
from dataclasses import replace

from adapt.methods import geos
from adapt.methods.geos import step
from adapt.methods.method import PRACTICE, register
from adapt.models import norms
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
    replace(
        geos.GEOS,
        name="geos-plus",
        title="GeOS+ (ours)",
        summary="Unlike GeOS, it also mixes the picture's own statistics into the "
        "network, poses only "
        f"{RECIPE.puzzles} of the puzzles, and looks again at two mirror images.",
        start=start,
        step=step,
        settings=PRACTICE,
        diagram="own-statistics scramble puzzle-loss block-step three-views",
        place=10,
    )
)


register(
    replace(
        geos.GEOS,
        name="geos-plus.one-view",
        title="Statistics with puzzle steps",
        summary="GeOS+ without the mirror images, so that the puzzle steps can be judged "
        "by themselves.",
        start=start_with_one_view,
        step=step,
        is_advanced=True,
        settings=PRACTICE,
        diagram="own-statistics scramble puzzle-loss block-step classify",
        place=11,
    )
)
