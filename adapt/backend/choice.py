"""Which device and number format this machine should compute in."""

import functools
import logging
import os
import platform

import torch
import torch.nn.functional as F

from adapt.backend import heap
from adapt.backend.device import Backend
from adapt.errors import Refusal


def choose(device: str = "auto", precision: str = "auto", graphs: bool = False) -> Backend:
    if device == "auto":
        device = _best_device()
    elif device == "cuda" and torch.cuda.is_available() and (problem := cuda_problem()):
        raise Refusal(f"{problem}: choose cpu, or install a PyTorch build made for this card.")
    if device != "cpu" and not _is_present(device):
        raise Refusal(f"This machine has no {device} device that PyTorch can use: choose cpu.")
    if graphs and device != "cuda":
        raise Refusal(f"CUDA graphs need a CUDA device, and this run is on {device}.")
    if device == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # so that float32 means float32
    heap.keep_freed_memory()
    return on_device(device, precision, graphs)


def on_device(device: str, precision: str, graphs: bool = False) -> Backend:
    """Unlike `choose`, this changes nothing about the process. `device` may have an index."""
    fast = precision == "auto"
    if fast and _has_native_bfloat16(device.partition(":")[0]):
        return Backend(device, torch.bfloat16, graphs=graphs)
    return Backend(device, winograd=fast and device == "cpu" and _is_x86(), graphs=graphs)


def is_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def fallback_note(device: str) -> str | None:
    """What to tell a user whose card is being passed over."""
    problem = device == "auto" and torch.cuda.is_available() and cuda_problem()
    return f"{problem}, so this runs on the CPU." if problem else None


@functools.cache
def cuda_problem() -> str | None:
    """A wheel finds cards for which it has no kernels, and fails only when it computes."""
    if is_zero_gpu():  # its GPU exists only inside a borrowed call
        return None
    try:
        _probe("cuda")
    except RuntimeError as error:
        said = str(error).partition("\n")[0].rstrip(".")
        problem = f"PyTorch cannot compute on this CUDA card ({said})"
        logging.warning("%s.", problem)
        return problem
    return None


def _probe(device: str) -> None:
    ones = torch.ones(1, 1, 2, 2, device=device)
    (F.conv2d(ones, ones) @ ones[..., :1, :]).sum().item()


def _is_present(device: str) -> bool:
    return torch.cuda.is_available() if device == "cuda" else torch.backends.mps.is_available()


def _best_device() -> str:
    if _is_present("cuda") and not cuda_problem():
        return "cuda"
    return "mps" if _is_present("mps") else "cpu"


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _has_native_bfloat16(device: str) -> bool:
    """Emulated bfloat16 is several times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    ceiling = os.environ.get("ONEDNN_MAX_CPU_ISA", "DEFAULT").upper()
    allowed = any(part in ceiling for part in ("DEFAULT", "ALL", "BF16", "FP16", "AMX", "AVX10"))
    return device == "cpu" and allowed and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
