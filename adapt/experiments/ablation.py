"""The default methods with one part taken out, as methods that the benchmarks can name."""

from dataclasses import replace
from functools import partial

from adapt.methods import METHODS, geos, register, tepla_plus
from adapt.methods.geos_plus import RECIPE
from adapt.models import norms

_STREAM = {
    "no-own-statistics": tepla_plus.Parts(own_share=0.0),
    "no-rebalancing": tepla_plus.Parts(rebalance=False),
    "no-neighbours": tepla_plus.Parts(neighbours=0),
    "no-learners": tepla_plus.Parts(learners=False),
    "no-gate": tepla_plus.Parts(gate=False),
}
_SINGLE = {
    "no-own-statistics": replace(RECIPE, backbone_norm=norms.stored),
    "no-second-view": replace(RECIPE, second_view=False),
}


def register_variants() -> list[str]:
    """Returns their names, such as tepla-plus.no-gate."""
    stream, single = METHODS["tepla-plus"], METHODS["geos-plus"]
    variants = [
        replace(stream, name=f"{stream.name}.{name}", start=partial(tepla_plus.start, parts=parts))
        for name, parts in _STREAM.items()
    ] + [
        replace(single, name=f"{single.name}.{name}", start=partial(geos.start, recipe=recipe))
        for name, recipe in _SINGLE.items()
    ]
    return [register(variant).name for variant in variants]
