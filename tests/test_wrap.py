"""adapt.wrap and adapt.load, on modules that they were not made for."""

import copy
import subprocess
import sys
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import adapt
from adapt import Refusal
from adapt.methods import METHODS

STREAM = [name for name, m in METHODS.items() if m.is_stream and not m.uses_labels]


class Net(nn.Module):
    """With habits that trip wrappers: `view`, work in place, dropout and an unused layer."""

    def __init__(self, norm=nn.BatchNorm2d, classes=5, width=12, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.body = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), norm(8), nn.ReLU(True), nn.MaxPool2d(2))
        self.hidden, self.head = nn.Linear(8 * 16, width), nn.Linear(width, classes)
        self.unused, self.dropout = norm(8), nn.Dropout(0.5)

    def forward(self, x):
        x = self.body(x.mul_(2))
        return self.head(self.dropout(self.hidden(x.view(len(x), -1)).relu()))


class LikeHuggingFace(Net):
    def forward(self, x):
        return OrderedDict(hidden_states=x, logits=super().forward(x))


def grouped(channels):
    return nn.GroupNorm(2, channels)


def batches(count=3, size=16, side=16):
    return torch.randn(count, size, 3, side, side, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("name", STREAM)
def test_every_stream_method_takes_a_mix_and_changes_no_module(name, tmp_path):
    modules = {"a": Net().train(), "b": LikeHuggingFace(width=7, seed=1).eval()}
    modules["a"].head.requires_grad_(False)
    before, (first, second, third) = copy.deepcopy(modules), batches()
    adapter = adapt.wrap(modules, name)
    with torch.inference_mode():
        answers = adapter(first.clone())
    with torch.no_grad():
        assert adapter(second[:1]).shape == (1, 5)
    assert_close(answers.sum(1), torch.ones(16))
    assert list(adapter.gradient_norms) == (["a", "b"] if METHODS[name].rate else [])
    for module, old in zip(modules.values(), before.values(), strict=True):
        assert_close(module.state_dict(), old.state_dict(), atol=0, rtol=0)
        assert [m.training for m in module.modules()] == [m.training for m in old.modules()]
        for new, was in zip(module.parameters(), old.parameters(), strict=True):
            assert (new.requires_grad, new.grad) == (was.requires_grad, None)

    adapter.save(tmp_path / "state")
    loaded = adapt.load(tmp_path / "state", [modules["b"], modules["a"]])
    for images in (second, third):
        assert torch.equal(loaded(images), adapter(images))
    adapter.reset()
    assert torch.equal(adapter(first), answers)
    assert torch.equal(first, batches()[0])


@pytest.mark.parametrize("architecture", ["test_efficientnet", "test_vit", "test_efficientnet_gn"])
def test_tent_equals_a_plain_transcription(architecture):
    """With timm's fused BatchNorm and activation, LayerNorm and GroupNorm."""
    torch.manual_seed(0)
    module = timm.create_model(architecture, num_classes=10).eval()
    plain = copy.deepcopy(module).train()
    kinds = (nn.BatchNorm2d, nn.LayerNorm, nn.GroupNorm)
    learned = [p for m in plain.modules() if isinstance(m, kinds) for p in m.parameters(False)]
    optimiser = torch.optim.SGD(learned, 0.3)
    adapter = adapt.wrap(module, "tent", optimiser="sgd", rate=0.3, precision="float32")
    images, answers = batches(1, 4, 160)[0], []
    for _ in range(3):
        answers.append(plain(images).softmax(1))
        optimiser.zero_grad()
        torch.special.entr(answers[-1]).sum(1).mean().backward()
        optimiser.step()
        assert_close(adapter(images), answers[-1].detach(), atol=1e-5, rtol=0)
    assert (answers[0] - answers[-1]).abs().max() > 1e-4, "too little was learned to tell"


def test_a_layers_own_epsilon_holds():
    module, images = Net(lambda n: nn.BatchNorm2d(n, eps=0.5, affine=False)).eval(), batches()[0]
    frozen, norm = (adapt.wrap(module, n, precision="float32")(images) for n in ("average", "norm"))
    assert_close(frozen, module(images.clone()).softmax(1))
    module.body.train()
    assert_close(norm, module(images.clone()).softmax(1))


def test_features_come_from_the_last_linear_layer_or_a_named_one():
    module, images = Net(), batches()[0]
    usual, same, other = (
        adapt.wrap(module, "lame", features=layer)(images) for layer in (None, "dropout", "body")
    )
    assert torch.equal(usual, same)
    assert not torch.allclose(usual, other)


def test_a_data_loader_of_points_and_a_module_made_in_inference_mode():
    with torch.inference_mode():
        module = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
    points, adapter = torch.randn(1500, 2), adapt.wrap(module, "tent")
    loader = DataLoader(TensorDataset(points, torch.zeros(1500)), batch_size=1499)
    assert [len(adapter(batch)) for batch in loader] == [1499, 1]
    assert adapter.gradient_norms["Sequential"] > 0


def test_two_adapters_share_a_module_across_threads():
    module = Net()

    def answers(name):
        adapter = adapt.wrap(module, name)
        return torch.cat([adapter(images) for images in batches(20)])

    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(answers, ["tent", "tepla"]))
    assert_close(together, [answers("tent"), answers("tepla")])


@pytest.mark.parametrize(
    ("modules", "settings", "words"),
    [
        (Net(grouped), {"method": "norm"}, "norm does not suit Net, which has no BatchNorm"),
        (Net(nn.Identity), {}, "no normalisation layer"),
        (Net(), {"method": "t3a", "features": "body"}, "one linear layer"),
        ({"cats": Net(), "dogs": Net(classes=6)}, {}, "cats has 5, dogs has 6"),
        (Net(), {"features": "neck"}, "no layer 'neck'"),
        (Net(), {"method": "geos"}, "jigsaw"),
        (Net(), {"method": "best-source"}, "needs labels"),
        (Net(), {"shift": "noise"}, "would ignore the setting shift"),
        (Net(), {"method": "lame", "rate": 0.1}, "would ignore the setting rate"),
        (Net(), {"method": "tent", "rate": 1}, "diverged"),
        (Net().body, {}, "must return logits"),
        ("resnet18", {}, "Give an nn.Module"),
    ],
)
def test_what_does_not_suit_is_refused_by_name(modules, settings, words):
    with pytest.raises(Refusal, match=words):
        adapt.wrap(modules, **settings)(batches()[0])


def test_a_bad_batch_spoils_nothing():
    ours, untouched, (first, second, _) = adapt.wrap(Net()), adapt.wrap(Net()), batches()
    ours(first), untouched(first)
    with pytest.raises(Refusal, match="not finite"):
        ours(second * torch.nan)
    assert torch.equal(ours(second), untouched(second))


def test_a_state_is_refused_on_other_weights_and_when_damaged(tmp_path):
    adapter, path = adapt.wrap({"mine": Net()}), tmp_path / "state"
    adapter(batches()[0])
    adapter.save(path)
    with pytest.raises(Refusal, match="weights of mine are not among those of theirs"):
        adapt.load(path, {"theirs": Net(seed=1)})
    whole = path.read_bytes()
    for data, words in (
        (whole[:-1] + bytes([whole[-1] ^ 1]), "damaged"),
        (whole[:-9], "cut off"),
        (whole.replace(b'format\\":1', b'format\\":2'), "format version 2"),
    ):
        path.write_bytes(data)
        with pytest.raises(Refusal, match=words):
            adapt.load(path, Net())


def test_wrapping_leaves_the_process_alone():
    script = """
import os, torch, PIL.Image
def seen():
    return (dict(os.environ), PIL.Image.MAX_IMAGE_PIXELS, torch.backends.cudnn.allow_tf32,
            torch.get_num_threads(), torch.get_rng_state().tolist())
module = torch.nn.Sequential(torch.nn.LayerNorm(4), torch.nn.Linear(4, 3))
before = seen()
import adapt, adapt.backend.heap
adapt.wrap(module)(torch.eye(8, 4))
assert seen() == before and not adapt.backend.heap.keep_freed_memory.cache_info().currsize
"""
    subprocess.run([sys.executable, "-c", script], check=True)
