"""What the machine can do, and what a process has used."""

import sys
import time

import torch

from adapt.backend.device import Backend


def matrix_product_rate(backend: Backend) -> float:
    """FLOP/s, in the backend's number format."""
    side = 2048 if backend.device == "cpu" else 8192
    matrix = torch.randn(side, side).to(backend.device, backend.dtype)
    times = []
    for _ in range(6):
        started = time.perf_counter()
        torch.mm(matrix, matrix)
        backend.wait()
        times.append(time.perf_counter() - started)
    return 2 * side**3 / min(times)


def peak_memory(backend: Backend) -> int | None:
    """Bytes: on the GPU for CUDA, else of the whole process. None where that is not recorded."""
    if backend.device == "cuda":
        return torch.cuda.max_memory_reserved()
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
