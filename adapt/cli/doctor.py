"""`python -m adapt doctor`: this machine, and each path on it against float32 on the CPU."""

import importlib.metadata
import os
import platform
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import huggingface_hub.constants
import torch
from torch import Tensor

from adapt import backend
from adapt.backend import Backend
from adapt.backend.choice import fallback_note
from adapt.data import stream
from adapt.data.catalogue import named_target
from adapt.engine.plan import make_plan
from adapt.errors import Refusal
from adapt.models.family import Family
from adapt.models.pack import open_pack
from adapt.report.terminal import printable
from adapt.serving.replays import Replays
from adapt.settings import Settings

_LIBRARIES = ("torch", "torchvision", "timm", "numpy", "pillow", "huggingface_hub", "gradio")
# Between them, these take every kind of pass. With each, its pictures in a batch.
_METHODS = {"average": 8, "tepla": 8, "tepla-plus": 16, "geos-plus": 1}
_SIZE = {Family.STREAM: 112, Family.ONE_PICTURE: 111}
_TOLERANCE = {torch.float32: 0.01, torch.bfloat16: 0.06}  # of a probability, in the mean
_GRADIENT_TOLERANCE = 0.25  # of a norm


def report(device: str) -> int:
    """Prints as it goes, since a path may take the process down. Returns the exit status."""
    for line in _machine():
        print(printable(line), flush=True)
    paths = _paths(device)
    print(printable(f"device: {next(iter(paths)).describe()}. {fallback_note(device) or ''}"))
    failures = 0
    for method in _METHODS:
        exact = _attempt(partial(_outputs, method, Backend()))
        for path in paths:
            print(f"{method} on {path.describe()}: ", end="", flush=True)
            verdict = _verdict(exact, _attempt(partial(_outputs, method, path)), path)
            failures += verdict.startswith("FAILED")
            print(printable(_without_home(verdict)), flush=True)
    print(f"{len(_METHODS) * len(paths) - failures} passed, {failures} failed")
    return 1 if failures else 0


def _machine() -> Iterator[str]:
    yield f"Python {platform.python_version()} on {platform.platform()}"
    yield ", ".join(f"{name} {_version(name)}" for name in ("shift-lab", *_LIBRARIES))
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    yield f"CPU: {processor}, {torch.get_num_threads()} threads"
    if torch.cuda.is_available():
        yield f"CUDA {torch.version.cuda}: {torch.cuda.get_device_name()}"
    for name, folder in (
        ("Hub cache", Path(huggingface_hub.constants.HF_HUB_CACHE)),
        ("replays", Replays().folder),
    ):
        size = sum(file.lstat().st_size for file in folder.rglob("*") if file.is_file())
        yield _without_home(f"{name}: {folder}, {size / 1e6:,.0f} MB")


def _version(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _without_home(text: str) -> str:
    """A report should not give away its user's name."""
    return re.sub(re.escape(f"{Path.home()}{os.sep}"), lambda _: f"~{os.sep}", text)


def _paths(device: str) -> dict[Backend, None]:
    usual = backend.choose(device)
    paths = [usual, backend.choose(usual.device, "float32")]
    if usual.device == "cuda":
        paths.append(backend.choose("cuda", graphs=True))
    return dict.fromkeys(path for path in paths if path != Backend() or path is usual)


def _outputs(method: str, path: Backend) -> dict[str, Tensor]:
    """Of the second batch, which shows what the first one taught."""
    pack, count = open_pack(Settings().pack), _METHODS[method]
    target = named_target("sample:emoji", pack.classes)
    sources = ("cartoon",) if count > 1 else None
    plan = make_plan(pack, target, Settings(method=method, sources=sources, batch_size=count))
    models = plan.load(path)
    with backend.computing():
        state = plan.method.start(models, plan.settings)
        for pictures in stream.batched(
            stream.ordered(target.pictures, "shuffled", 0, 2 * count), count
        ):
            images = models[0].normalise(stream.stacked(pictures, _SIZE[plan.method.family]))
            outcome = plan.method.step(state, images)
    return {name: tensor.cpu() for name, tensor in outcome.tensors().items()}


def _attempt(work: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor] | str:
    try:
        return work()
    except Exception as error:  # whatever it is, the report should name it
        kind = "" if isinstance(error, Refusal) else f"{type(error).__name__}: "
        return kind + str(error).partition("\n")[0]


def _verdict(exact: dict[str, Tensor] | str, found: dict[str, Tensor] | str, path: Backend) -> str:
    if isinstance(exact, str) or isinstance(found, str):
        return f"FAILED: {found if isinstance(found, str) else exact}"
    gap = float((found["probabilities"] - exact["probabilities"]).abs().amax(1).mean())
    text, has_passed = f"probabilities differ by {gap:.1g}", gap <= _TOLERANCE[path.dtype]
    if "gradient_norms" in exact:
        change = float((found["gradient_norms"] / exact["gradient_norms"] - 1).abs().max())
        text += f", gradient norms by {change:.1%}"
        has_passed &= change <= _GRADIENT_TOLERANCE
    return f"{'passed' if has_passed else 'FAILED'}: {text}"
