"""Devices, precision, memory format and CUDA graphs. Nothing else knows them."""

from adapt.backend.device import Backend, choose, refusing_out_of_memory

__all__ = ["Backend", "choose", "refusing_out_of_memory"]
