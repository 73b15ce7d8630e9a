"""Refusals, and how pydantic's findings become them."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class Refusal(Exception):
    """A problem that the user can mend. Its text is one sentence that names the cause."""


@contextmanager
def validating(subject: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"])
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
            problem = "there is no such field"
        where = f" at '{place}'" if place else ""
        raise Refusal(f"Cannot use {subject}{where}: {problem[0].lower()}{problem[1:]}.") from None


def check_format(found: object, known: int, subject: str) -> None:
    if isinstance(found, int) and found > known:
        raise Refusal(
            f"{subject} has format version {found}, and this Shift Lab reads up to "
            f"version {known}: upgrade Shift Lab."
        )
