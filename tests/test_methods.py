"""The papers' baselines, against what their definitions give."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import adapt
from adapt import Refusal
from adapt.data.catalogue import named_target
from adapt.evaluation.feature_map import places
from adapt.methods import METHODS, decision, geos_plus, lame, shot, t3a
from adapt.models import norms
from adapt.models.networks import source_features
from adapt.settings import Settings, schema
from adapt.ui import diagram

# Three sources on one picture: two lean to class 0, and one is sure of class 2.
VOTES = torch.tensor([[[0.5, 0.45, 0.05]], [[0.5, 0.45, 0.05]], [[0.0, 0.05, 0.95]]])


def answer(name, votes, seed=0):
    method = METHODS[name]
    return method.step(method.start([], Settings(seed=seed)), votes).probabilities


def test_rules_on_the_frozen_votes():
    assert answer("majority", VOTES)[0] == pytest.approx([2 / 3, 0, 1 / 3], abs=0.01)
    assert answer("majority", VOTES[1:]).argmax() == 2  # a tie
    assert torch.equal(answer("lowest-entropy", VOTES), VOTES[2])
    weights = 1 / torch.distributions.Categorical(VOTES).entropy()
    expected = (weights[..., None] * VOTES).sum(0) / weights.sum()
    torch.testing.assert_close(answer("entropy-weighting", VOTES), expected)
    assert {int(answer("random-source", VOTES, seed).argmax()) for seed in range(12)} == {0, 2}


def test_the_oracle_takes_the_best_source_of_each_batch_and_says_so(small_pack, make_folder):
    settings = {"pack": small_pack, "method": "best-source", "limit": 24, "batch_size": 6}
    result = adapt.classify("sample:emoji", **settings)
    best = [max(step.frozen_source_accuracy.values()) for step in result.steps]
    assert [step.accuracy for step in result.steps] == best
    assert any("uses the labels" in warning for warning in result.warnings)
    with pytest.raises(Refusal, match="needs labels"):
        adapt.classify(unlabelled(make_folder), **settings)


def unlabelled(make_folder):
    folder = make_folder(dog=2)
    return (folder / "dog").rename(folder / "things")


def test_lame_pulls_an_unsure_picture_to_its_neighbours():
    features = torch.tensor([[1.0, 0]] * 6 + [[0, 1.0]] * 6)
    scores = torch.tensor([[0, 0.5]] + [[2.0, 0]] * 5 + [[0, 2.0]] * 6)
    assert lame.smoothed(scores, features).argmax(1).tolist() == [0] * 6 + [1] * 6
    torch.testing.assert_close(lame.smoothed(scores[:1], features[:1]), scores[:1].softmax(1))


def test_t3a_keeps_the_surest_of_each_class(sources, emoji, monkeypatch):
    monkeypatch.setattr(t3a, "KEPT", 2)
    model, images = sources[0], emoji(16)
    state = t3a.start([model], Settings())
    t3a.step(state, images[:8])
    found = t3a.step(state, images[8:]).probabilities

    features = source_features(model.layers(), images)
    seen = torch.cat([model.weights["classifier.weight"], features])
    opinions = torch.distributions.Categorical(logits=model.layers().linear(seen, "classifier"))
    templates = []
    for label in range(7):
        is_own = opinions.probs.argmax(1) == label
        surest = seen[is_own][opinions.entropy()[is_own].argsort()[:2]]
        templates.append(F.normalize(F.normalize(surest).sum(0), dim=0))
    expected = (features[8:] @ torch.stack(templates).T).softmax(1)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_shot_relabels_by_clusters_and_rewards_variety():
    features = torch.tensor([[1, 0.1], [1, 0], [1, -0.1], [0, 1.0], [0.1, 1]])
    opinions = torch.tensor([[9, 1, 0], [9, 1, 0], [4, 6, 0], [1, 9, 0], [1, 9, 0]]) / 10
    assert shot.nearest_centres(features, opinions).tolist() == [0, 0, 0, 1, 1]
    varied, same = torch.tensor([0, 1]), torch.tensor([0, 0])
    losses = [shot.loss(30.0 * F.one_hot(labels, 2), labels) for labels in (varied, same)]
    assert losses == pytest.approx([-np.log(2), 0], abs=1e-3)


def test_decision_descends_its_one_joint_loss(sources, emoji):
    settings, images = Settings(rate=0.1, optimiser="sgd"), emoji(8)
    state = decision.start(sources, settings)
    attempts = [learner.attempt(images, norms.Batch()) for learner in state.ensemble.learners]
    blend = torch.zeros(2, requires_grad=True)
    shares = blend.sigmoid() / blend.sigmoid().sum()
    scores = shares[0] * attempts[0].logits + shares[1] * attempts[1].logits
    labels = decision.step(decision.start(sources, settings), images).pseudo_labels
    parameters = [blend, attempts[1].parameters[0]]
    gradients = torch.autograd.grad(shot.loss(scores, labels), parameters)
    expected = [
        p.detach() - rate * g for p, g, rate in zip(parameters, gradients, (1, 0.1), strict=True)
    ]
    decision.step(state, images)
    learner = state.ensemble.learners[1]
    torch.testing.assert_close([state.blend["blend"], learner.own[learner.names[0]]], expected)


@pytest.mark.parametrize("name", [n for n, m in METHODS.items() if m.is_stream])
def test_a_source_can_join_any_stream_method(small_pack, name):
    settings = {"method": name, "sources": "photo,sketch", "limit": 5, "batch_size": 2}
    result = adapt.classify("sample:emoji", pack=small_pack, joins="photo=1", **settings)
    assert [list(step.agreement) for step in result.steps] == [["sketch"]] + [
        ["sketch", "photo"]
    ] * 2


def test_a_trace_shows_each_number_of_steps(small_pack):
    def run(**settings):
        return adapt.classify("sample:emoji", pack=small_pack, method="geos", limit=1, **settings)

    traced, shorter = run(trace=True), run(iterations=1, trace=True)
    assert traced.predictions == run().predictions
    assert traced.steps[0].practice[:2] == shorter.steps[0].practice
    assert traced.steps[0].practice[3].puzzle_loss < traced.steps[0].practice[0].puzzle_loss


def test_the_map_is_a_fixed_projection_of_the_features(sources, emoji):
    model, images = sources[0], emoji(6)
    rows, bias = model.weights["classifier.weight"], model.weights["classifier.bias"]
    features = source_features(model.layers(), images)
    angles = torch.arange(7) * 2 * torch.pi / 7
    ring = torch.stack([angles.sin(), angles.cos()], 1) / np.log(64)
    votes = (features @ rows.T + bias).softmax(1)[None].numpy()
    expected = features @ (rows.T @ ring) + bias @ ring
    assert np.array(places(votes, True)) == pytest.approx(expected.numpy(), abs=1e-3)


@pytest.mark.parametrize("shift", schema()["shift"]["enum"][1:])
def test_every_shift_reaches_failure(pack, shift):
    settings = {"method": "average", "sources": "cartoon"}
    clean = adapt.classify("sample:emoji", **settings)
    spoiled = adapt.classify("sample:emoji", shift=shift, severity=1, **settings)
    assert spoiled.accuracy <= clean.accuracy - 0.25
    picture = named_target("sample:emoji", pack.classes).pictures[0]
    assert picture.shifted(shift, 0, 0) == picture
    mild, reseeded, severe = (
        picture.shifted(shift, *dial).image(64) for dial in ((0.3, 1), (0.3, 2), (0.9, 1))
    )
    assert picture.image(64) != mild != severe
    assert (mild != reseeded) == (shift == "noise")


def test_every_method_has_a_diagram_of_its_own():
    assert [n for n in METHODS if len(diagram.parts(n)) < 2 or "step(" in diagram.diagram(n)] == [
        name
        for name in METHODS
        if name.startswith("tepla-plus.")  # the ablation's, if registered
    ]


def test_the_diagram_gives_the_share_that_geos_plus_uses():
    share = geos_plus.RECIPE.backbone_norm.share
    assert f"{1 - share:g} μ<sub>stored</sub> + {share:g} μ" in diagram.diagram("geos-plus")
