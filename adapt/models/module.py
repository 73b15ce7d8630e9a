"""Any nn.Module as a source.

A private copy of its structure shares its weights. While the copy runs, its calls into PyTorch are
intercepted, and a run's own tensors put in place of the shared ones. So nothing is written to any
module, runs can share one across threads, and layers such as timm's BatchNormAct2d stay whole.
"""

import contextvars
import copy
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from adapt.backend import Backend, turns
from adapt.errors import Refusal
from adapt.models import norms
from adapt.models.norms import Norm, Weights
from adapt.models.source import Source

_current: contextvars.ContextVar["_Pass"] = contextvars.ContextVar("pass")


@dataclass(frozen=True, eq=False)
class ModuleSource(Source):
    name: str
    module: nn.Module  # the private copy
    weights: Weights
    digest: str
    backend: Backend
    prepare: Callable[[Tensor], Tensor] | None = None  # its own preprocessing; it has a repr
    kept: tuple[int, ...] | None = None  # the only classes that it may answer with
    # These are known once it has been measured:
    classes: int = 0
    width: int = 0
    last_linear: tuple[Tensor, Tensor] | None = None

    @classmethod
    def of(
        cls, name: str, module: nn.Module, backend: Backend, features: str | None = None
    ) -> "ModuleSource":
        """`features` names the layer whose output they are, if not the last linear one's input."""
        if isinstance(module, torch.jit.ScriptModule):
            raise Refusal(f"{name} is TorchScript, which hides its layers: give the plain module.")
        private = _private_copy(getattr(module, "_orig_mod", module), backend)  # if compiled
        if features is not None:
            if features not in (layers := dict(private.named_modules())):
                raise Refusal(f"{name} has no layer '{features}': see its named_modules().")
            layers[features].register_forward_hook(_keep_features)
        weights = dict(private.named_parameters()) | dict(private.named_buffers())
        return cls(name, private, weights, _fingerprint(weights), backend)

    @torch.no_grad()
    def measured(self, example: Tensor) -> "ModuleSource":
        with self._running(None, norms.stored) as watched:
            features, logits = self._outputs(example, watched)
        rows, bias = watched.last_linear
        head = None
        if rows is not None and watched.is_head(features, logits):
            bias = rows.new_zeros(len(rows)) if bias is None else bias
            head = rows, bias
        return replace(self, classes=logits.shape[1], width=features.shape[1], last_linear=head)

    def narrowed(self, kept: tuple[int, ...]) -> "ModuleSource":
        return replace(self, kept=kept, classes=len(kept))

    def state_dict(self, own: Weights) -> dict[str, Tensor]:
        """For the plain module, with a classifier of only the classes that are kept."""
        replaced = {id(self.weights[name]): tensor for name, tensor in own.items()}
        if self.kept is not None:
            if self.last_linear is None or self.head is None:
                raise Refusal(f"{self.name} has no one linear classifier to cut down to classes.")
            replaced |= dict(zip(map(id, self.last_linear), self.head, strict=True))
        return {
            name: replaced.get(id(tensor), tensor).detach().cpu().contiguous().clone()
            for name, tensor in self.module.state_dict(keep_vars=True).items()
        }

    @property
    def fingerprint(self) -> str:
        return self.digest

    @property
    def identity(self) -> str:
        return f"{super().identity} {self.prepare} {self.kept}"

    @property
    def head(self) -> tuple[Tensor, Tensor] | None:
        if self.last_linear is None or self.kept is None:
            return self.last_linear
        rows, bias = self.last_linear
        return rows[list(self.kept)], bias[list(self.kept)]

    def normalise(self, pixels: Tensor) -> Tensor:
        return self.backend.place(pixels).float() / 255

    def forward(
        self, images: Tensor, own: Weights | None = None, norm: Norm = norms.stored
    ) -> tuple[Tensor, Tensor]:
        with self._running(own, norm) as watched:
            features, logits = self._outputs(images, watched)
        return features, logits if self.kept is None else logits[:, list(self.kept)]

    @functools.cached_property
    def batch_norms(self) -> tuple[str, ...]:
        return tuple(
            name
            for name, layer in self.module.named_modules()
            if isinstance(layer, _BatchNorm) and layer.running_mean is not None
        )

    def scales_and_shifts(self, of_the_head: bool = True) -> tuple[str, ...]:
        names = tuple(
            key
            for name, layer in self.module.named_modules()
            if _normalises(layer) and (of_the_head or not isinstance(layer, nn.BatchNorm1d))
            for key, tensor in layer.named_parameters(name, recurse=False)
            if tensor.ndim
        )
        return names if names or of_the_head else self.scales_and_shifts()

    @contextmanager
    def _running(self, own: Weights | None, norm: Norm) -> Iterator["_Pass"]:
        watched = _Pass(self, own or {}, norm)
        token = _current.set(watched)
        try:
            with self.backend.mixed_precision():
                yield watched
        finally:
            _current.reset(token)

    def _outputs(self, images: Tensor, watched: "_Pass") -> tuple[Tensor, Tensor]:
        # A module may work in place on its input, which the other sources have yet to see.
        images = self.prepare(images) if self.prepare else images.clone()
        with watched:
            output = self.module(images)
        logits = _first_tensor(output)
        if logits is None or logits.ndim != 2 or len(logits) != len(images) or logits.shape[1] < 2:
            found = type(output).__name__ if logits is None else f"the shape {[*logits.shape]}"
            raise Refusal(
                f"{self.name} must return logits, one row for each picture and one column for "
                f"each of at least two classes, and it returned {found}."
            )
        features = next(t for t in (watched.named, watched.linear_input, logits) if t is not None)
        return _pooled(features if len(features) == len(logits) else logits).float(), logits.float()


def check_same_classes(counts: Mapping[str, int]) -> None:
    if len({*counts.values()}) > 1:
        found = ", ".join(f"{name} has {count:,}" for name, count in counts.items())
        raise Refusal(f"Sources must have the same classes to vote together, but {found}.")


class _Pass(TorchFunctionMode):
    def __init__(self, source: ModuleSource, own: Weights, norm: Norm) -> None:
        super().__init__()
        weights, self._backend, self._norm = source.weights, source.backend, norm
        self._own = {id(weights[name]): own[name] for name in own.keys() & weights.keys()}
        self._layers = {id(weights[f"{name}.running_mean"]): name for name in source.batch_norms}
        self._classes = source.last_linear and source.last_linear[0]
        self.named: Tensor | None = None
        self.linear_input: Tensor | None = None
        self.last_linear: tuple[Tensor | None, Tensor | None] = (None, None)

    def is_head(self, features: Tensor, logits: Tensor) -> bool:
        rows = self.last_linear[0]
        is_its_input = self.named is None or (
            self.linear_input is not None
            and torch.equal(_pooled(self.named).float(), _pooled(self.linear_input).float())
        )
        return (
            is_its_input
            and rows is not None
            and [*rows.shape] == [logits.shape[1], features.shape[1]]
        )

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        layer = self._layers.get(id(args[1])) if func is F.batch_norm else None
        args = [self._own.get(id(value), value) for value in args]
        kwargs = {name: self._own.get(id(value), value) for name, value in (kwargs or {}).items()}
        if layer is not None:
            return self._batch_norm(layer, *args, **kwargs)
        if func is F.conv2d:
            return self._convolve(*args, **kwargs)
        if func is F.linear:
            return self._linear(*args, **kwargs)
        if func is Tensor.view and not kwargs and not isinstance(args[1], torch.dtype):
            func = Tensor.reshape  # the module does not know that its maps are channels last
        return func(*args, **kwargs)

    def _batch_norm(
        self,
        layer: str,
        x: Tensor,
        mean: Tensor,
        variance: Tensor,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0,
        eps: float = norms.EPSILON,
    ) -> Tensor:
        scale = torch.ones_like(mean) if weight is None else weight
        shift = torch.zeros_like(mean) if bias is None else bias
        parts = zip(norms.STATISTICS + norms.AFFINE, (mean, variance, scale, shift), strict=True)
        return self._norm(x, {f"{layer}.{part}": tensor for part, tensor in parts}, layer, eps)

    def _convolve(self, input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self._backend.is_exact:  # channels last would round a batch's statistics otherwise
            return F.conv2d(turns.offer(input), weight, *args, **kwargs)
        half = weight.shape[2] // 2
        match args:
            case bias, (stride, across), (top, left), (1, 1), _ if (
                input.ndim == 4 and stride == across and top == left == half == weight.shape[3] // 2
            ):
                return self._backend.convolve(input, weight, bias, stride)
        return F.conv2d(self._backend.place(turns.offer(input)), weight, *args, **kwargs)

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        self.linear_input, self.last_linear = turns.offer(input), (weight, bias)
        if weight is not self._classes:
            return F.linear(input, weight, bias)
        with self._backend.mixed_precision(False):  # coarse logits would tie
            return F.linear(input.float(), weight, bias)


def _keep_features(layer: nn.Module, inputs: Any, output: Any) -> None:
    found = _first_tensor(output)
    _current.get().named = None if found is None else found.clone()  # a ReLU may work in place


def _first_tensor(output: Any) -> Tensor | None:
    """Of a tensor, a Hugging Face output, a dictionary or a tuple."""
    if isinstance(output, Mapping):
        output = output.get("logits", [*output.values()])
    output = getattr(output, "logits", output)
    if isinstance(output, tuple | list) and output:
        output = output[0]
    return output if isinstance(output, Tensor) else None


def _pooled(features: Tensor) -> Tensor:
    """Over the tokens of a sequence, or the places of a map."""
    if features.ndim <= 2:
        return features
    return features.mean(1) if features.ndim == 3 else features.flatten(2).mean(2)


def _normalises(layer: nn.Module) -> bool:
    """Libraries define LayerNorms of their own, which only their names give away."""
    kinds = (kind.__name__.lower() for kind in type(layer).__mro__)
    return any(
        f"{what}norm" in kind
        for kind in kinds
        for what in ("batch", "layer", "group", "instance", "rms")
    )


def _private_copy(module: nn.Module, backend: Backend) -> nn.Module:
    def shared(tensor: Tensor) -> Tensor:
        # Autograd cannot use a tensor that was made under inference_mode.
        plain = tensor.detach().clone() if tensor.is_inference() else tensor.detach()
        return plain.to(backend.device, torch.float32 if plain.is_floating_point() else None)

    copies = {id(buffer): shared(buffer).clone() for buffer in module.buffers()}
    copies |= {id(p): nn.Parameter(shared(p), requires_grad=False) for p in module.parameters()}
    for layer in module.modules():  # a tensor that autograd computed cannot be deep-copied
        loose = [value for value in vars(layer).values() if isinstance(value, Tensor)]
        copies = {id(tensor): shared(tensor) for tensor in loose} | copies
    return copy.deepcopy(module, copies).eval()


def _fingerprint(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        if tensor.is_floating_point():
            digest.update(name.encode())
            digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()
