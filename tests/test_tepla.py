"""The stream methods, step by step, against plain transcriptions."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from adapt.backend import Backend
from adapt.experiments import reference
from adapt.methods import METHODS
from adapt.models.loader import load_model
from adapt.settings import Settings

OPTIMISERS = {
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
    "sgd-momentum": lambda parameters, lr: torch.optim.SGD(parameters, lr, momentum=0.9),
}


def started(name, models, **settings):
    method = METHODS[name]
    state = method.start(models, Settings(**{"method": name, "rate": method.rate} | settings))
    return state, lambda images: method.step(state, images)


def plain(models, optimiser="adam", rate=5e-4, **kinds):
    networks = [reference.Source(model.weights) for model in models]
    parameters = [
        p for network in networks for p in reference.batch_norm_parameters(network, **kinds)
    ]
    return networks, OPTIMISERS[optimiser](parameters, lr=rate)


@pytest.mark.parametrize(
    ("name", "optimiser", "rate"),
    [
        ("tepla", "adam", 5e-4),
        ("tepla-soft", "adam", 5e-4),
        ("tepla", "sgd", 1e-2),
        ("tepla", "sgd-momentum", 1e-2),
    ],
)
def test_tepla_follows_its_algorithm_box(sources, emoji, name, optimiser, rate):
    state, step = started(name, sources, optimiser=optimiser, rate=rate)
    networks, plain_optimiser = plain(sources, optimiser, rate)
    for images in emoji(19).split(6):  # the last batch is one picture
        outcome = step(images)
        expected, norms = reference.tepla_step(networks, plain_optimiser, images, name != "tepla")
        assert_close(outcome.probabilities, expected, atol=2e-3, rtol=0)
        assert_close(outcome.gradient_norms, norms, atol=0, rtol=2e-2)
    for learner, network in zip(state.learners, networks, strict=True):
        for key in ("backbone.bn1.weight", "backbone.layer3.0.bn1.running_var", "bn.bias"):
            ours, theirs = learner.own[key], network.state_dict()[key]
            moved = (theirs - learner.source.weights[key]).norm()
            assert (ours - theirs).norm() < 0.1 * moved


def test_resnet50_follows_it_too(emoji):
    from adapt.models.pack import open_pack

    models = [load_model(open_pack("pacs-resnet50"), "sources", "cartoon", Backend())]
    outcome = started("tepla", models)[1](emoji(4))
    expected, norms = reference.tepla_step(*plain(models), emoji(4))
    # Adam's first step is the gradient's sign, which rounding decides where that is near zero.
    assert_close(outcome.probabilities, expected, atol=5e-3, rtol=0)
    assert_close(outcome.gradient_norms, norms, atol=0, rtol=2e-2)


@pytest.mark.parametrize(
    ("backend", "size", "tolerance"),
    [(Backend(winograd=True), 224, 3e-3), (Backend(dtype=torch.bfloat16), 64, 0.1)],
    ids=["winograd", "bfloat16"],
)
def test_fast_arithmetic_stays_close(pack, sources, emoji, backend, size, tolerance):
    outcome = started("tepla", [load_model(pack, "sources", "sketch", backend)])[1](emoji(8, size))
    expected, norms = reference.tepla_step(*plain(sources[1:]), emoji(8, size))
    assert_close(outcome.probabilities, expected, atol=tolerance, rtol=0)
    assert_close(outcome.gradient_norms, norms, atol=0, rtol=5 * tolerance)


@pytest.mark.parametrize("name", ["average", "norm"])
def test_baselines_without_steps(sources, emoji, name):
    networks = [network.train(name == "norm") for network in plain(sources)[0]]
    outcome = started(name, sources)[1](emoji(8))
    assert_close(outcome.probabilities, reference.average(networks, emoji(8)), atol=1e-4, rtol=0)


def test_tent_minimises_each_sources_entropy(sources, emoji):
    _, step = started("tent", sources)
    networks, optimiser = plain(sources, rate=1e-3, kinds=(nn.BatchNorm2d,))
    for images in emoji(18).split(6):
        votes = torch.stack([network.train()(images).softmax(1) for network in networks])
        optimiser.zero_grad()
        torch.special.entr(votes).sum(2).mean(1).sum().backward()
        optimiser.step()
        assert_close(step(images).probabilities, votes.mean(0).detach(), atol=3e-3, rtol=0)


@pytest.mark.parametrize("name", ["tepla", "tent", "tepla-plus"])
def test_restoring_always_is_episodic(sources, emoji, name):
    first, second = emoji(32, 64).split(16)
    fresh = started(name, sources)[1](second).probabilities
    for restore, is_same in ((1, True), (0, False)):
        _, step = started(name, sources, restore=restore)
        step(first)
        assert torch.equal(step(second).probabilities, fresh) == is_same


def test_a_negative_scale_in_the_stem_is_pooled_rightly(sources, emoji):
    from dataclasses import replace

    flipped = sources[0].weights["backbone.bn1.weight"] * torch.tensor([1, -1]).repeat(32)
    models = [replace(sources[0], weights={**sources[0].weights, "backbone.bn1.weight": flipped})]
    expected, _ = reference.tepla_step(*plain(models), emoji(6))
    assert_close(started("tepla", models)[1](emoji(6)).probabilities, expected, atol=2e-3, rtol=0)
