"""A device and a number format, and the operations that depend on them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend import turns, winograd
from adapt.errors import Refusal

# Only CUDA has an exception class for this. The last is how Windows words it.
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")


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

    @property
    def is_exact(self) -> bool:
        return self.dtype == torch.float32 and not self.winograd

    def describe(self) -> str:
        extras = [", Winograd"] * self.winograd + [", graphs"] * self.graphs
        return f"{self.device}, {str(self.dtype).removeprefix('torch.')}{''.join(extras)}"

    def place(self, tensor: Tensor) -> Tensor:
        if self.device == "mps":  # its BatchNorm gradients have been wrong with channels last
            return tensor.to(self.device).contiguous()
        layout = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
        return tensor.to(self.device, memory_format=layout)

    def mixed_precision(self, is_on: bool = True) -> AbstractContextManager[object]:
        """For a module that knows nothing of `dtype`. It also overrules the caller's autocast."""
        device = torch.device(self.device).type
        if device not in ("cpu", "cuda"):
            return nullcontext()
        is_on &= self.dtype != torch.float32
        return torch.autocast(device, self.dtype if is_on else None, is_on)

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1
    ) -> Tensor:
        """A padded convolution, in groups when the weight is narrower than the input."""
        x, weight = self.place(turns.offer(x).to(self.dtype)), weight.to(self.dtype)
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


@contextmanager
def computing() -> Iterator[None]:
    """Whatever mode the caller is in, gradients work here. Too little memory is a refusal."""
    try:
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            yield
    except (MemoryError, RuntimeError) as error:
        said = any(words in str(error) for words in _OUT_OF_MEMORY)
        if not (said or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        error.__traceback__ = None  # its frames hold the tensors
        torch.cuda.empty_cache()
        raise Refusal(
            "There is not enough memory for this run: choose a smaller batch or fewer sources."
        ) from None
