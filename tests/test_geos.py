import pytest
import torch
import torch.nn.functional as F
from test_tepla_plus import mix_own_statistics
from torch.testing import assert_close

import adapt
from adapt.data.catalogue import SAMPLES
from adapt.data.target import read_target
from adapt.engine.single import SingleRun
from adapt.experiments import reference
from adapt.methods import geos, geos_plus
from adapt.models import augment, jigsaw, norms
from adapt.models.networks import ges_logits, puzzle_logits
from adapt.models.pack import open_pack
from adapt.settings import Settings

PICTURE = min((SAMPLES / "emoji" / "horse").iterdir())


@pytest.mark.parametrize("move_backbone", [False, True])
def test_geos_follows_its_algorithm_box(ges, emoji, move_backbone):
    episode = geos.Episode(
        geos.start([ges], Settings(rate=1e-3, move_backbone=move_backbone)), emoji(1)
    )
    answers, losses = torch.arange(30), []
    for steps in (1, 2, 3):
        losses.append(F.cross_entropy(episode.learn()[0], answers).item())
        network = reference.Ges(ges.weights)
        expected, plain_losses = reference.geos(
            network, emoji(1)[0], [answers] * steps, move_backbone
        )
        assert losses == pytest.approx(plain_losses, rel=1e-3)
        assert_close(episode.answer()[0][0].log(), expected.log(), atol=2e-3, rtol=0)
    assert losses[2] < losses[0]


def test_geos_plus_follows_its_description(ges, emoji):
    state, image = geos_plus.start([ges], Settings(rate=1e-3)), emoji(1)
    network = reference.Ges(ges.weights)
    mix_own_statistics(network.backbone, 0.15)
    network.aux.bn1.momentum = network.aux.bn2.momentum = 0.0
    network.aux.conv1.requires_grad_(False)
    network.aux.bn1.requires_grad_(False)
    first, _ = reference.geos(network, image[0], [state.posed] * 3)
    views = [F.interpolate(image.flip(3), size, mode="bilinear") for size in (128, 64)]
    others = sum(reference.average([network], view)[0] for view in views)
    assert len(state.posed) == 4
    assert_close(geos.step(state, image).probabilities[0], (first + others) / 3, atol=2e-4, rtol=0)


def test_pictures_in_flight_do_not_affect_each_other(ges, emoji):
    state = geos_plus.start([ges], Settings(rate=3e-3))
    alone = torch.cat([geos.step(state, image).probabilities for image in emoji(3).split(1)])
    assert_close(geos.step(state, emoji(3)).probabilities, alone, atol=2e-4, rtol=0)


def test_the_two_gradient_cuts(ges, emoji):
    trained = {
        name: tensor.clone().requires_grad_()
        for name, tensor in ges.weights.items()
        if name.endswith(norms.AFFINE)
    }
    layers = ges.layers(trained, norms.Batch())

    def reached(scores):
        loss = F.cross_entropy(scores, torch.tensor([0, 1]))
        gradients = torch.autograd.grad(loss, list(trained.values()), allow_unused=True)
        pairs = zip(trained, gradients, strict=True)
        return {name.split(".")[0] for name, found in pairs if found is not None and found.any()}

    assert reached(ges_logits(layers, emoji(2))) == {"backbone", "classifier"}
    assert reached(puzzle_logits(layers, layers.backbone(emoji(2)))[0]) == {"aux", "puzzle"}


def test_scrambles_put_the_named_tile_at_each_position(ges):
    image = F.interpolate(torch.arange(9.0).view(1, 1, 3, 3), 12).expand(1, 3, 12, 12)
    scrambles = jigsaw.scramble(image, ges.weights["permutations"])[0]
    assert torch.equal(scrambles[:, 0, ::4, ::4].flatten(1), ges.weights["permutations"])


def test_the_literal_batch_is_seeded_augmented_and_learned_from(ges, emoji, small_pack):
    def drawn(seed):
        return augment.random_puzzles(ges, emoji(1)[0], 40, torch.Generator().manual_seed(seed))

    (scrambles, answers), again, other = drawn(0), drawn(0), drawn(1)
    assert torch.equal(scrambles, again[0])
    assert not torch.equal(answers, other[1])
    assert len(scrambles.unique(dim=0)) == 40 > len(answers.unique())
    results = [
        adapt.classify(PICTURE, method="geos", pack=small_pack, scrambles=n) for n in (16, None)
    ]
    assert results[0].predictions[0].confidence != results[1].predictions[0].confidence


@pytest.mark.parametrize("method", ["geos", "geos-plus"])
def test_stepping_equals_running(small_pack, method):
    pack, settings = open_pack(small_pack), Settings(method=method, pack=small_pack)
    stepped, whole = (SingleRun(read_target(PICTURE, pack.classes), settings, pack) for _ in "ab")
    for _ in range(3):
        stepped.advance(1)
    whole.advance(3)
    (prediction,) = adapt.classify(PICTURE, method=method, pack=small_pack).predictions
    assert len(whole.losses) == 4
    assert stepped.losses == pytest.approx(whole.losses, rel=1e-4)
    assert stepped.adapted.probabilities.max() == pytest.approx(prediction.confidence, abs=1e-5)
    assert pack.classes[whole.frozen.choice] == prediction.frozen_prediction


def test_the_puzzle_gain_is_nil_when_nothing_is_learned(small_pack):
    pack = open_pack(small_pack)
    single = SingleRun(read_target(PICTURE, pack.classes), Settings(method="geos", rate=0), pack)
    single.advance(2)
    assert single.losses == pytest.approx([single.losses[0]] * 3, rel=1e-5)
