"""How glibc's allocator treats freed tensors. Other C libraries are left as they are."""

import ctypes
import functools
import itertools
import platform

STEPS_BETWEEN_TRIMS = 256  # the step after a trim faults its pages in again

_steps = itertools.count(1)


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so each batch would fault its pages in anew."""
    if glibc := _glibc():
        glibc.mallopt(-4, 0)  # M_MMAP_MAX
        glibc.mallopt(-1, 2**31 - 1)  # M_TRIM_THRESHOLD
        glibc.mallopt(-8, 1)  # M_ARENA_MAX: other threads' arenas cannot hold large blocks


def count_step() -> None:
    """A step's small results outlive it, and can strand a megabyte of freed memory."""
    if next(_steps) % STEPS_BETWEEN_TRIMS == 0 and (glibc := _glibc()):
        glibc.malloc_trim(0)
