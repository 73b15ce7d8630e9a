"""No adaptation: the frozen GeS network."""

from adapt.methods.average import start, step
from adapt.methods.method import Method, register
from adapt.models.family import Family

register(
    Method(
        "ges",
        "Frozen GeS",
        "The puzzle-trained network as it was trained.",
        start,
        step,
        family=Family.ONE_PICTURE,
        is_frozen=True,
        settings=(),
        diagram="features classify",
        place=6,
    )
)
