"""Devices, precision, memory format and CUDA graphs. Nothing else knows them."""

from adapt.backend.choice import choose
from adapt.backend.device import Backend, computing

__all__ = ["Backend", "choose", "computing"]
