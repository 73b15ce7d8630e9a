import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import adapt
from adapt.experiments import reference
from adapt.methods import memory, tepla_plus
from adapt.settings import Settings


def mix_own_statistics(network, share):
    def mixed(layer, inputs, _):
        variance, mean = torch.var_mean(inputs[0], (2, 3), correction=0, keepdim=True)
        mean = (1 - share) * layer.running_mean[:, None, None] + share * mean
        variance = (1 - share) * layer.running_var[:, None, None] + share * variance
        normalised = (inputs[0] - mean) / (variance + layer.eps).sqrt()
        return normalised * layer.weight[:, None, None] + layer.bias[:, None, None]

    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_hook(mixed)
    return network


def trust_in(answers):
    pairs = (answers[:, None] == answers).sum() - len(answers)
    effective = len(answers) * (len(answers) - 1) / pairs
    return float((((effective - 1) / 6 - 0.35) / 0.25).clamp(0, 1))


def test_it_follows_the_description_in_the_docs(sources, emoji):
    state = tepla_plus.start(sources, Settings(rate=2e-3, batch_size=16))
    anchors = [mix_own_statistics(reference.Source(model.weights), 0.25) for model in sources]
    learners = [reference.Source(model.weights).train() for model in sources]
    optimiser = torch.optim.Adam([p for n in learners for p in reference.batch_norm_parameters(n)])
    power = 2 + math.log(7) / 2
    votes, features, learned, says, trusts = [], [], [], [], []
    for images in emoji(48, 128).split(16):
        with torch.no_grad():
            narrow = [a.bn(a.bottleneck(a.backbone(images.flip(3)))) for a in anchors]
            votes.append(
                torch.stack(
                    [a.classifier(n).softmax(1) for a, n in zip(anchors, narrow, strict=True)]
                )
            )
        features.append(F.normalize(torch.cat([F.normalize(n) for n in narrow], 1)))
        history = torch.cat(votes, 1)
        answers, seen = history.mean(0).argmax(1), history.shape[1]
        trust = min(trust_in(answers), trust_in(answers[-16:]))
        presence = ((answers.bincount(minlength=7) + 1) / (seen + 7) * 7 / 0.4).clamp(max=1)
        lift = (presence / (history.sum(1, keepdim=True) + 12 / 7)) ** trust_in(answers)
        anchor = F.normalize(history * lift, p=1, dim=2).mean(0)

        scores = torch.stack([learner(images) for learner in learners])
        learned.append(scores.detach().softmax(2).mean(0))
        says += [trust * (0.3 + 0.3 * sum(map(bool, trusts)) * 16 / 320)] * 16
        opinions = anchor.lerp(torch.cat(learned), torch.tensor(says)[:, None])
        likeness = (torch.cat(features) @ torch.cat(features).T).fill_diagonal_(0)[-16:]
        near, nearest = likeness.topk(seen // 10)
        summed = opinions[-16:] + (near.relu()[..., None] ** 4 * opinions[nearest]).sum(1)
        expected = F.normalize(summed, p=1)
        if trust:
            optimiser.zero_grad()
            sum(
                F.cross_entropy(s, expected.argmax(1), label_smoothing=0.1) for s in scores
            ).backward()
            optimiser.param_groups[0]["lr"] = 2e-3 * trust * 16 / 32
            optimiser.step()
        trusts.append(trust)

        outcome = tepla_plus.step(state, images)
        assert float(outcome.trust) == pytest.approx(trust, abs=1e-5)
        assert_close(
            F.normalize(outcome.probabilities ** (1 / power), p=1), expected, atol=3e-3, rtol=0
        )
        assert float(outcome.probabilities.sum()) == pytest.approx(16)
    assert any(trusts[:-1]), "the learners were never taught, so this proved too little"


@pytest.mark.parametrize("sample", ["emoji", "doodle"])
def test_its_confidence_is_near_its_accuracy(sample):
    result = adapt.classify(f"sample:{sample}", sources="cartoon,sketch", limit=64)
    confidence = sum(p.confidence for p in result.predictions) / result.images
    assert confidence == pytest.approx(result.accuracy, abs=0.12)
    assert all(step.frozen_confidence > 0.55 for step in result.steps)  # calibrated alike


def test_one_class_is_not_trusted_and_beats_batch_statistics(make_folder):
    folder, quick = make_folder(dog=16), {"sources": "cartoon"}
    ours, norm = (adapt.classify(folder, method=name, **quick) for name in ("tepla-plus", "norm"))
    assert ours.steps[0].trust == 0
    assert ours.steps[0].gradient_norms["cartoon"] > 0
    assert ours.accuracy > norm.accuracy + 0.3
    assert any("few classes" in warning for warning in norm.warnings)
    assert not ours.warnings


def test_skipping_unused_gradients_changes_no_answer(sources, emoji):
    mixed = emoji(32, 128)
    batches = [mixed[:16], mixed[:1].expand(16, -1, -1, -1), mixed[16:]]

    def outcomes(skip):
        state = tepla_plus.start(sources, Settings(rate=2e-3, skip_unused_gradients=skip))
        return [tepla_plus.step(state, images) for images in batches]

    measured, skipped = outcomes(False), outcomes(True)
    assert measured[0].trust > 0
    assert skipped[1].gradient_norms is None
    for a, b in zip(measured, skipped, strict=True):
        assert torch.equal(a.probabilities, b.probabilities)


def test_diversity_is_fair_with_more_classes_than_pictures():
    generator = torch.Generator().manual_seed(0)

    def typical(classes_present):
        draws = torch.randint(classes_present, (200, 32), generator=generator)
        return torch.stack(
            [memory.diversity(F.one_hot(d, 65).float()[None]) for d in draws]
        ).median()

    assert typical(1) == 0
    assert typical(10) < tepla_plus.DIVERSITY_RAMP[0]
    assert 0.85 < typical(65) < 1.15


def test_the_memory_overwrites_its_oldest_pictures(sources):
    recent = memory.empty(sources, 32)
    recent["seen"].fill_(memory.SLOTS - 1)
    recent["learned"].fill_(1)
    slots = memory.remember(recent, torch.ones(2, 3, 7), torch.ones(3, 512))
    assert slots.tolist() == [memory.SLOTS - 1, 0, 1]
    assert recent["learned"].sum(1).eq(0).nonzero().flatten().tolist() == sorted(slots.tolist())
