"""tepla-plus built up a part at a time, as methods that the benchmarks can name."""

from dataclasses import replace
from functools import partial

from adapt.methods import METHODS, register, tepla_plus
from adapt.methods.tepla_plus import Parts

_STREAM = {
    "own-statistics": Parts(rebalance=False, neighbours=0, learners=False),
    "rebalanced": Parts(neighbours=0, learners=False),
    "neighbours": Parts(learners=False),
    "no-gate": Parts(gate=False),
}


def register_variants() -> list[str]:
    """Returns their names, such as tepla-plus.no-gate."""
    stream = METHODS["tepla-plus"]
    variants = [
        replace(stream, name=f"{stream.name}.{name}", start=partial(tepla_plus.start, parts=parts))
        for name, parts in _STREAM.items()
    ]
    return [register(variant).name for variant in variants]
