"""The product beside the plain transcription, on the same pictures and settings.

Each contender runs in a process of its own, so that it has its own warm-up and peak memory, and
so that the plain one does not gain from the product's allocator settings.
"""

import copy
import multiprocessing
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

import torch
from torch.utils.flop_counter import FlopCounterMode
from tqdm import tqdm

from adapt import backend, methods
from adapt.backend import Backend, measure
from adapt.data import stream
from adapt.data.catalogue import open_target
from adapt.data.target import TargetSet
from adapt.engine import frozen
from adapt.engine.plan import make_plan
from adapt.engine.run import Run
from adapt.errors import Refusal
from adapt.experiments import reference, tables
from adapt.models.family import Family
from adapt.models.pack import open_pack
from adapt.settings import Settings

LITERAL_SCRAMBLES = 128
# For each work: the pack, and the methods, of which the first is the paper's.
WORKS = {
    "tepla": ("pacs-resnet18", ("tepla", "tepla-plus")),
    "tepla-resnet50": ("pacs-resnet50", ("tepla",)),
    "geos": ("pacs-resnet18", ("geos", "geos-plus")),
}


@dataclass(frozen=True)
class Timing:
    seconds: float  # for each picture: the median over the steps
    flops: float  # for each picture
    warm_up: float  # loading, and the first step
    memory: int | None
    frozen_seconds: float | None = None


Steps = Iterator[int]  # each `next` is one step, and gives its number of pictures


def _plain_steps(target: TargetSet, settings: Settings) -> Steps:
    plan = make_plan(open_pack(settings.pack), target, settings)
    models = [plan.pack.load(plan.method.family, name, Backend()) for name in plan.checkpoints]
    is_geos = plan.method.family is Family.ONE_PICTURE
    pictures = stream.ordered(target.pictures, settings.order, settings.seed, settings.limit)
    batches = stream.batched(pictures, 1 if is_geos else settings.batch_size)
    tensors = [models[0].normalise(stream.stacked(b, plan.size)).contiguous() for b in batches]
    if is_geos:
        network = reference.Ges(models[0].weights).to(settings.device)
        for images in tensors:
            draws = torch.randint(30, (settings.iterations, LITERAL_SCRAMBLES))
            image = images[0].to(settings.device)
            reference.geos(copy.deepcopy(network), image, draws.to(settings.device))[0].cpu()
            yield 1
        return
    sources = [reference.Source(model.weights).to(settings.device) for model in models]
    parameters = [p for source in sources for p in reference.batch_norm_parameters(source)]
    optimiser = torch.optim.Adam(parameters, lr=5e-4)
    for images in tensors:
        reference.tepla_step(sources, optimiser, images.to(settings.device))[0].cpu()
        yield len(images)


def _product_steps(target: TargetSet, settings: Settings, answers: frozen.Answers) -> Steps:
    return (len(step.pictures) for step in Run(target, settings, answers=answers))


def _seconds_each(steps: Steps) -> float:
    times, started = [], time.perf_counter()
    for pictures in steps:
        times.append((time.perf_counter() - started) / pictures)
        started = time.perf_counter()
    return statistics.median(times)


def _flops_each(steps: Steps) -> float:
    with FlopCounterMode(display=False) as counter:
        pictures = next(steps)
    return counter.get_total_flops() / pictures


def _time(path: str, settings: Settings, is_plain: bool) -> Timing:
    target = open_target(path, open_pack(settings.pack).classes)
    if len(target.pictures) < (settings.limit or 0):
        raise Refusal(f"This benchmark needs {settings.limit} pictures: give a larger set.")
    answers, frozen_seconds = frozen.Answers(), None

    def steps_for(settings: Settings) -> Steps:
        if is_plain:
            return _plain_steps(target, settings)
        return _product_steps(target, settings, answers)

    started, steps = time.perf_counter(), steps_for(settings)
    next(steps)
    warm_up = time.perf_counter() - started
    if not is_plain:  # The plain form has no frozen comparison, so that is timed by itself.
        family = methods.find(settings.method or "").family
        size = 1 if family is Family.ONE_PICTURE else settings.batch_size
        unadapted = methods.FROZEN[family].applicable(settings)
        comparison = steps_for(
            replace(unadapted, method=methods.FROZEN[family].name, batch_size=size)
        )
        next(comparison)
        frozen_seconds = _seconds_each(comparison)
    seconds = _seconds_each(steps)
    memory = measure.peak_memory(Backend(settings.device))
    few = replace(settings, limit=8, cuda_graphs=False)
    if not is_plain:
        next(steps_for(few))  # so that the count, like the time, leaves out the frozen comparison
    return Timing(seconds, _flops_each(steps_for(few)), warm_up, memory, frozen_seconds)


def table(path: str, settings: Settings, works: Sequence[str], steps: int | None) -> str:
    chosen = backend.choose(settings.device, settings.precision, settings.cuda_graphs)
    steps = steps or (3 if chosen.device == "cpu" else 5)
    rates = {
        True: measure.matrix_product_rate(Backend(chosen.device)),
        False: measure.matrix_product_rate(chosen),
    }
    rows = []
    spawn = multiprocessing.get_context("spawn")
    for work in tqdm(works, desc="timing"):
        pack, names = WORKS[work]
        is_geos = methods.find(names[0]).family is Family.ONE_PICTURE
        timings: list[Timing] = []
        for method, is_plain in [(names[0], True), *((name, False) for name in names)]:
            in_flight = 1 if is_plain else chosen.pictures_in_flight
            contender = replace(
                methods.find(method).applicable(settings),
                pack=pack,
                method=method,
                device=chosen.device,  # type: ignore[arg-type]
                sources=("photo", "art_painting", "cartoon"),
                limit=(steps + 1) * (in_flight if is_geos else settings.batch_size),
            )
            with ProcessPoolExecutor(1, spawn) as process:
                timings.append(process.submit(_time, path, contender, is_plain).result())
            name = f"{'plain ' * is_plain}{method}, {pack}"
            rows.append([name, *_cells(timings[-1], timings[0], rates[is_plain])])
    header = ["work", "ms a picture", "× plain", "GFLOP/s", "of matrix rate"]
    header += ["frozen comparison", "warm-up", "peak memory"]
    machine = (
        f"{chosen.describe()}; {torch.get_num_threads()} threads; torch {torch.__version__}; "
        f"matrix products at {rates[False] / 1e9:,.0f} GFLOP/s"
    )
    return f"{machine}\n\n{tables.markdown(header, rows)}"


def _cells(timing: Timing, plain: Timing, rate: float) -> list[str]:
    achieved = timing.flops / timing.seconds
    return [
        f"{timing.seconds * 1e3:,.1f}",
        f"{plain.seconds / timing.seconds:.2f}",
        f"{achieved / 1e9:,.0f}",
        f"{achieved / rate:.0%}",
        f"+{timing.frozen_seconds / timing.seconds:.0%}" if timing.frozen_seconds else "",
        f"{timing.warm_up:.1f} s",
        f"{timing.memory / 1e9:.2f} GB" if timing.memory else "",
    ]
