"""Which device and number format to compute in, and the operations that depend on them."""

import functools
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend import heap, winograd
from adapt.errors import Refusal


@dataclass(frozen=True)
class Backend:
    device: str = "cpu"
    dtype: torch.dtype = torch.float32  # of convolutions; weights and heads stay in float32
    winograd: bool = False  # and the other rearranged forms of convolution
    graphs: bool = False

    @property
    def pictures_in_flight(self) -> int:
        """How many pictures a one-image method adapts to at once, each with its own weights."""
        return 32 if self.graphs else 1

    def describe(self) -> str:
        extras = [", Winograd"] * self.winograd + [", graphs"] * self.graphs
        return f"{self.device}, {str(self.dtype).removeprefix('torch.')}{''.join(extras)}"

    def place(self, tensor: Tensor) -> Tensor:
        layout = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
        return tensor.to(self.device, memory_format=layout)

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1
    ) -> Tensor:
        """A padded convolution, in groups when the weight is narrower than the input."""
        x, weight = self.place(x.to(self.dtype)), weight.to(self.dtype)
        if self.winograd and (convolve := _quicker_form(x, weight, stride)):
            out = convolve(x, weight)
            return out if bias is None else out.add_(bias[:, None, None])
        return F.conv2d(
            x,
            weight,
            None if bias is None else bias.to(self.dtype),
            stride,
            padding=weight.shape[-1] // 2,
            groups=x.shape[1] // weight.shape[1],
        )

    def each[T, R](self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """`work` on each item; side by side, on a stream each, under CUDA graphs."""
        if not (self.graphs and self.device == "cuda"):
            return [work(item) for item in items]
        main, results = torch.cuda.current_stream(), []
        for index, item in enumerate(items):
            _stream(index).wait_stream(main)
            with torch.cuda.stream(_stream(index)):
                results.append(work(item))
        for index in range(len(items)):
            main.wait_stream(_stream(index))
        return results

    def wait(self) -> None:
        if self.device != "cpu":
            torch.accelerator.synchronize()


def _quicker_form(x: Tensor, weight: Tensor, stride: int) -> Callable[..., Tensor] | None:
    """Measured in float32 on x86. With few channels, oneDNN's direct form is the quickest."""
    if weight.shape[1:] != (x.shape[1], 3, 3) or stride != 1 or x.shape[1] < 128:
        return None
    if x.numel() // x.shape[1] < 0.5 * len(weight):
        return _as_matrix_product
    return winograd.convolve if len(x) >= 8 and winograd.fits(x) else None


def _as_matrix_product(x: Tensor, weight: Tensor) -> Tensor:
    """For a few pictures, oneDNN spends longer rearranging a large kernel than applying it."""
    padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    patches = padded.unfold(1, 3, 1).unfold(2, 3, 1).permute(0, 1, 2, 4, 5, 3).flatten(3)
    return F.linear(patches, weight.permute(0, 2, 3, 1).flatten(1)).permute(0, 3, 1, 2)


@functools.cache
def _stream(index: int) -> torch.cuda.Stream:
    return torch.cuda.Stream()


def choose(device: str = "auto", precision: str = "auto", graphs: bool = False) -> Backend:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if device == "auto":
        device = next(name for name, found in present.items() if found)
    if not present[device]:
        raise Refusal(f"This machine has no {device} device that PyTorch can use: choose cpu.")
    if graphs and device != "cuda":
        raise Refusal(f"CUDA graphs need a CUDA device, and this run is on {device}.")
    if device == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # so that float32 means float32
    heap.keep_freed_memory()
    fast = precision == "auto"
    if fast and _has_native_bfloat16(device):
        return Backend(device, torch.bfloat16, graphs=graphs)
    return Backend(device, winograd=fast and device == "cpu" and _is_x86(), graphs=graphs)


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _has_native_bfloat16(device: str) -> bool:
    """Emulated bfloat16 is several times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    ceiling = os.environ.get("ONEDNN_MAX_CPU_ISA", "DEFAULT").upper()
    allowed = any(part in ceiling for part in ("DEFAULT", "ALL", "BF16", "FP16", "AMX", "AVX10"))
    return device == "cpu" and allowed and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def refusing_out_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA has an exception class for this.
        said = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
        if not (said or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        error.__traceback__ = None  # its frames hold the tensors
        torch.cuda.empty_cache()
        raise Refusal(
            "There is not enough memory for this run: choose a smaller batch or fewer sources."
        ) from None
