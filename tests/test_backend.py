"""Arithmetic and graph capture. Needs no Gradio, and no network once the backbone is cached."""

import platform
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from adapt import Refusal, start
from adapt.backend import Backend, choice, choose, device, graphs, heap, winograd
from adapt.methods import METHODS
from adapt.models.loader import load_model
from adapt.settings import Settings

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize("height", [7, 14, 8])
@pytest.mark.parametrize("convolve", [winograd.convolve, device._as_matrix_product])
def test_quicker_forms_equal_the_direct_convolution(height, convolve):
    torch.manual_seed(0)
    x = torch.randn(3, 16, height, 5, requires_grad=True)
    weight = (torch.randn(24, 16, 3, 3) / 12).requires_grad_()
    direct, fast = F.conv2d(x, weight, padding=1), convolve(x, weight)
    assert_close(fast, direct, atol=1e-3, rtol=0)
    upstream = torch.randn_like(direct)
    ours, theirs = (torch.autograd.grad(out, [x, weight], upstream) for out in (fast, direct))
    assert_close(ours, theirs, atol=5e-3, rtol=0)


@pytest.mark.parametrize(
    ("has_it", "ceiling", "dtype"),
    [
        (True, "DEFAULT", torch.bfloat16),
        (True, "AVX512_CORE_BF16", torch.bfloat16),
        (True, "AVX512_CORE", torch.float32),
        (True, "AVX2", torch.float32),
        (False, "DEFAULT", torch.float32),
    ],
)
def test_bfloat16_is_never_emulated(monkeypatch, has_it, ceiling, dtype):
    assert "architecture" in torch.cpu.get_capabilities()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", ceiling)
    assert choose("cpu").dtype == dtype
    assert choose("cpu", "float32") == Backend()


def test_devices_are_found_or_refused(monkeypatch):
    monkeypatch.setattr(device.torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(device.torch.backends.mps, "is_available", lambda: True)
    assert choose() == Backend("mps")
    with pytest.raises(Refusal, match="no cuda device"):
        choose("cuda")
    with pytest.raises(Refusal, match="CUDA graphs"):
        choose("cpu", graphs=True)


@pytest.fixture
def card_without_kernels(monkeypatch):
    probes = []

    def probe(device):
        probes.append(device)
        raise RuntimeError("CUDA error: no kernel image is available\nand much more")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(choice, "_probe", probe)
    choice.cuda_problem.cache_clear()
    yield probes
    choice.cuda_problem.cache_clear()


def test_a_card_that_cannot_compute_is_passed_over_aloud(card_without_kernels, small_pack):
    result = start("sample:emoji", pack=small_pack, method="average", limit=2).finish()
    assert result.device == "cpu"
    assert "no kernel image is available), so this runs on the CPU" in result.warnings[0]
    with pytest.raises(Refusal, match="no kernel image"):
        choose("cuda")
    assert card_without_kernels == ["cuda"]


def test_zero_gpu_is_not_probed(card_without_kernels, monkeypatch):
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    assert (choose().device, card_without_kernels) == ("cuda", [])


def test_mps_never_gets_channels_last(monkeypatch):
    images = torch.ones(2, 3, 4, 4).to(memory_format=torch.channels_last)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: tensor)
    assert Backend("mps").place(images).is_contiguous()


def test_windows_words_for_too_little_memory():
    with pytest.raises(Refusal, match="smaller batch"), device.computing():
        raise RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes.")


def record_on_cpu(work):
    """Like a CUDA graph: warms up on the static tensors, and always answers in the same ones."""
    work()
    results = work()

    def replay():
        for name, tensor in work().items():
            results[name].copy_(tensor)

    return replay, results


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def graphed(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(graphs, "record", record_on_cpu)
    choose(request.param)
    graphs._graphs.clear()
    return Backend(request.param, graphs=True)


def answers(pack, backend, name, batches, **settings):
    method = METHODS[name]
    model = load_model(pack, method.family, "all" if not method.is_stream else "sketch", backend)
    models = (
        [model]
        if not method.is_stream
        else [model, load_model(pack, "sources", "cartoon", backend)]
    )
    state = method.start(models, Settings(method=name, rate=method.rate, **settings))
    outcomes = [method.step(state, backend.place(images)) for images in batches]
    return torch.cat([outcome.probabilities for outcome in outcomes]).cpu()


@pytest.mark.parametrize("name", ["tepla", "tent", "tepla-plus"])
def test_graphs_with_a_changed_batch_a_short_batch_and_a_restore(pack, emoji, graphed, name):
    batches = emoji(47, 64).split([16, 16, 6, 6, 3])
    settings = {"restore": 0.3, "seed": 0}  # this seed restores before the fourth batch
    eager = answers(pack, replace(graphed, graphs=False), name, batches, **settings)
    assert_close(answers(pack, graphed, name, batches, **settings), eager, atol=2e-3, rtol=0)
    assert {shape[0] for _, shape in graphs._graphs} == {16, 6, 3}


def test_geos_in_flight_under_graphs(pack, emoji, graphed):
    eager = answers(pack, replace(graphed, graphs=False), "geos-plus", emoji(4).split(1))
    assert_close(answers(pack, graphed, "geos-plus", emoji(4).split(2)), eager, atol=2e-3, rtol=0)


def test_two_runs_at_once_share_one_graph(pack, emoji, graphed):
    streams = [half.split(4) for half in emoji(24, 64).split(12)]
    eager = [answers(pack, replace(graphed, graphs=False), "tepla", s) for s in streams]
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(lambda s: answers(pack, graphed, "tepla", s), streams))
    assert_close(together, eager, atol=2e-3, rtol=0)
    assert len(graphs._graphs) == 1


@pytest.mark.parametrize("name", ["tepla", "tent", "tepla-plus", "geos"])
def test_graphed_work_never_reads_its_tensors_or_leaves_the_device(pack, name, monkeypatch):
    """Either would break a capture, and either fails on tensors that have no data."""
    method, backend, calls = METHODS[name], Backend("meta", torch.bfloat16), []

    def call(backend, key, work, state, images):
        calls.append(work(state, images))
        return calls[-1] | ({"trust": torch.ones(())} if "trust" in calls[-1] else {})

    monkeypatch.setattr(graphs, "call", call)
    model = load_model(pack, method.family, "all" if not method.is_stream else "photo", backend)
    state = method.start([model], Settings(method=name, rate=1e-3, iterations=1))
    assert method.step(state, torch.empty(2, 3, 96, 96, device="meta")).probabilities.shape == (
        2,
        7,
    )
    assert all(tensor.is_meta for results in calls for tensor in results.values())


@needs_cuda
@pytest.mark.parametrize("name", ["tepla", "tepla-plus", "geos-plus"])
def test_cuda_agrees_with_the_cpu(pack, emoji, name):
    batches = emoji(2, 222).split(1) if "geos" in name else emoji(32, 224).split(16)
    exact = answers(pack, Backend(), name, batches)
    assert_close(answers(pack, choose("cuda", "float32"), name, batches), exact, atol=1e-2, rtol=0)
    assert (answers(pack, choose("cuda"), name, batches) - exact).abs().mean() < 0.02


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="another allocator")
def test_a_long_run_gives_stranded_memory_back(small_pack, monkeypatch):
    run = start("sample:emoji", pack=small_pack, method="geos-plus", limit=2, device="cpu")
    next(run)
    blocks = [torch.ones(10**6) for _ in range(100)]
    del blocks[::2]  # 200 MB, between blocks that are still in use
    before = psutil.Process().memory_info().rss
    monkeypatch.setattr(heap, "STEPS_BETWEEN_TRIMS", 1)
    next(run)
    assert psutil.Process().memory_info().rss < before - 150e6
