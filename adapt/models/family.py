from enum import StrEnum


class Family(StrEnum):
    """The models that a method runs on. The values name the sections of a pack.json."""

    STREAM = "sources"
    ONE_PICTURE = "ges"
