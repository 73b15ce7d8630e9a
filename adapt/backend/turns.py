"""Places inside a step at which a server may let other work in, or give the step up."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor


class _Own(threading.local):
    give_way: Callable[[], None] | None = None
    waited = 0.0


_own = _Own()


@contextmanager
def giving_way(give_way: Callable[[], None]) -> Iterator[None]:
    """It is called between the layers that this thread computes, and may block or raise."""
    _own.give_way = give_way
    try:
        yield
    finally:
        _own.give_way = None


def offer(activations: Tensor) -> Tensor:
    """Now, and when their gradient comes. A GPU is never shared between threads."""
    if _own.give_way and activations.device.type == "cpu":
        _give_way()
        if activations.requires_grad:
            activations.register_hook(_give_way)
    return activations


def clock() -> float:
    """Seconds, without those in which this thread gave way."""
    return time.perf_counter() - _own.waited


def _give_way(_: object = None) -> None:
    if _own.give_way:
        started = time.perf_counter()
        _own.give_way()
        _own.waited += time.perf_counter() - started
