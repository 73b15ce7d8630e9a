"""CUDA graphs: record a step's kernels once, then replay them without Python in between.

A graph always reads and writes the same memory, and runs share it. So each call copies its run's
tensors in, replays, and copies them out again, all under one lock.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

from adapt.backend.device import Backend

Tensors = dict[str, Tensor]
# Updates its first argument in place and returns its results. It must not wait for the device.
Work = Callable[[Sequence[Tensors], Tensor], Tensors]

_KEPT = 8
_lock = threading.Lock()
_graphs: OrderedDict[Hashable, "_Graph"] = OrderedDict()


def call(
    backend: Backend, key: Hashable, work: Work, state: Sequence[Tensors], images: Tensor
) -> Tensors:
    """`work(state, images)`. `key` must cover everything else that `work` depends on."""
    if not backend.graphs:
        return work(state, images)
    key = (key, images.shape)  # a short batch gets its own graph: padding would skew BatchNorm
    with _lock:
        if key not in _graphs:
            if len(_graphs) >= _KEPT:
                _graphs.popitem(last=False)
            _graphs[key] = _Graph(work, state, images)
        _graphs.move_to_end(key)
        return _graphs[key].run(state, images)


class _Graph:
    def __init__(self, work: Work, state: Sequence[Tensors], images: Tensor) -> None:
        # Warm-up steps change only these copies, which every run overwrites.
        self._state = [{name: tensor.clone() for name, tensor in own.items()} for own in state]
        self._images = images.clone()
        self._replay, self._results = record(lambda: work(self._state, self._images))

    def run(self, state: Sequence[Tensors], images: Tensor) -> Tensors:
        ours, theirs = _flat(self._state), _flat(state)
        torch._foreach_copy_([*ours, self._images], [*theirs, images])
        self._replay()
        torch._foreach_copy_(theirs, ours)
        return {name: tensor.clone() for name, tensor in self._results.items()}


def _flat(state: Sequence[Tensors]) -> list[Tensor]:
    return [tensor for own in state for tensor in own.values()]


def record(work: Callable[[], Tensors]) -> tuple[Callable[[], None], Tensors]:
    """A function that replays `work`, and the tensors in which each replay leaves its results."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(2):  # cuDNN and cuBLAS set themselves up on first use
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        results = work()
    return graph.replay, results
