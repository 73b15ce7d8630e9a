"""The default methods built up a part at a time, as methods that the benchmarks can name."""

from dataclasses import replace
from functools import partial

from adapt.methods import METHODS, geos, register, tepla_plus
from adapt.methods.geos_plus import RECIPE
from adapt.methods.tepla_plus import Parts

_STREAM = {
    "own-statistics": Parts(rebalance=False, neighbours=0, learners=False),
    "rebalanced": Parts(neighbours=0, learners=False),
    "neighbours": Parts(learners=False),
    "no-gate": Parts(gate=False),
}
_SINGLE = {"one-view": replace(RECIPE, second_view=False)}  # --iterations 0 takes the steps out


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
