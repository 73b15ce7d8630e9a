"""--model: timm models with their own preprocessing and classes."""

import json
import shutil
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from torch.testing import assert_close

import adapt
from adapt import Refusal
from adapt.data.catalogue import SAMPLES
from adapt.data.names import Vocabulary
from adapt.engine import run as runs
from adapt.models.class_names import class_names
from adapt.report import plots

RESNET = "timm/resnet18.tv_in1k"
PHOTOGRAPHS = SAMPLES / "photograph"


def test_each_model_gets_the_picture_as_timm_would_prepare_it(make_model, tmp_path):
    folders = [
        make_model(interpolation="bilinear", crop_pct=0.8, input_size=(3, 97, 97)),
        make_model("test_vit", mean=(0.2, 0.5, 0.7), crop_pct=0.9),
        make_model(crop_mode="squash", seed=1),
    ]
    pictures = [
        Image.open(PHOTOGRAPHS / "dog" / "husky.jpg").resize(s) for s in ((500, 333), (180, 470))
    ]
    (step,) = adapt.start(pictures, model=folders, method="average", precision="float32")
    assert step.sources == ("test_resnet", "test_vit", "test_resnet (3)")
    for folder, found in zip(folders, step.record.outcome.votes, strict=True):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        expected = model(torch.stack([prepare(picture) for picture in pictures])).softmax(1)
        assert_close(found, expected.detach(), atol=1e-6, rtol=0)


def test_imagenet_classes_go_by_id_name_and_synonym():
    classes = class_names(1000, None, {})
    find = Vocabulary(classes).find
    assert len(set(classes)) == 1000
    assert {find(name) for name in ("n02747177", "Trash_Can", "ashcan")} == {"ashcan"}
    assert find("crane") is None
    assert find("n02012849") != find("n03126707")


@pytest.fixture
def imagenet_folder(tmp_path):
    for folder, file in {
        "n02504458": "elephant/african.jpg",
        "Indian elephant": "elephant/asian.jpg",
        "electric_guitar": "guitar/electric.jpg",
        "dingoes": "dog/dingo.jpg",
    }.items():
        (tmp_path / folder).mkdir()
        shutil.copy(PHOTOGRAPHS / file, tmp_path / folder)
    return tmp_path


def test_a_folder_is_scored_on_all_the_classes_or_on_its_own(imagenet_folder):
    every, own = (adapt.classify(imagenet_folder, model=RESNET, classes=c) for c in ("", "folders"))
    assert (len(every.classes), every.unknown_labels, every.map) == (1000, {}, None)
    assert own.classes == ["dingo", "Indian elephant", "African elephant", "electric guitar"]
    assert own.accuracy >= every.accuracy >= 0.5
    two = adapt.classify(imagenet_folder, model=RESNET, classes="dingo,n03272010")
    assert (two.accuracy, sum(two.unknown_labels.values())) == (1, 2)
    for draw in (plots.class_accuracy, plots.confusion, plots.class_mix):
        assert 4 <= len(draw(every).axes[0].get_xticklabels()) <= 8
    strays = [p.model_copy(update={"prediction": "tench"}) for p in every.predictions]
    (cells,) = plots.confusion(every.model_copy(update={"predictions": strays})).axes[0].images
    assert cells.get_array().tolist() == [[0, 0, 0, 0, 1]] * 4


def test_the_pinned_pair_is_what_the_hub_describes():
    pair = adapt.classify(PHOTOGRAPHS / "dog", pack="imagenet-resnet18")
    named = adapt.classify(PHOTOGRAPHS / "dog", model=[RESNET, "timm/resnet18.a1_in1k"])
    assert (pair.checkpoints, pair.predictions) == (named.checkpoints, named.predictions)


def test_the_default_keeps_the_frozen_answers_on_one_class_and_mends_low_contrast():
    dogs = adapt.classify([PHOTOGRAPHS / "dog" / "dingo.jpg"] * 16, model=RESNET)
    assert {p.prediction for p in dogs.predictions} == {dogs.predictions[0].frozen_prediction}
    clean = [
        p.prediction
        for p in adapt.classify(PHOTOGRAPHS, model=RESNET, method="average").predictions
    ]
    faint = adapt.classify(PHOTOGRAPHS, model=RESNET, shift="contrast", severity=0.7).predictions
    pairs = list(zip(clean, faint, strict=True))
    assert (
        sum(c == p.prediction for c, p in pairs)
        >= sum(c == p.frozen_prediction for c, p in pairs) + 3
    )


def test_a_long_run_keeps_its_answers_and_lets_the_probabilities_go(make_model, monkeypatch):
    settings = {"model": make_model(), "method": "norm", "limit": 12, "batch_size": 4}
    whole = adapt.classify("sample:emoji", **settings)
    monkeypatch.setattr(runs, "_RECORDS", 300)
    run = adapt.start("sample:emoji", **settings)
    assert all(step.record for step in run)
    assert [bool(step.record) for step in run.steps] == [True, False, False]
    assert run.result().predictions == whole.predictions


def edit(folder, **fields):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda f: Path(f, "model.safetensors").rename(Path(f, "pytorch_model.bin")), "never read"),
        (lambda f: Path(f, "model.safetensors").write_bytes(b"0" * 99), "damaged"),
        (lambda f: edit(f, architecture="hf-hub:some/thing"), "this timm does not have"),
        (lambda f: edit(f, architecture="test_vit"), "does not fit"),
        (lambda f: edit(f, model_args={"checkpoint_path": "evil.pth"}), "other files"),
        (lambda f: edit(f, pretrained_cfg=None), "as a timm model's"),
    ],
)
def test_only_timms_json_and_safetensors_are_read(make_model, spoil, words):
    spoil(folder := make_model(seed=7))
    with pytest.raises(Refusal, match=words):
        adapt.classify("sample:emoji", model=folder, limit=2)


def test_models_and_settings_that_do_not_go_together(make_model):
    five = make_model()
    for settings, words in (
        ({"model": [five, make_model("test_vit", "abc")]}, "test_resnet has 5, test_vit has 3"),
        ({"model": [five, make_model("test_vit", "edcba")]}, "name their classes differently"),
        ({"model": five, "pack": "pacs-resnet50"}, "not both"),
        ({"model": five, "method": "geos"}, "no GeS models"),
        ({"model": five, "classes": "a,z"}, "no class called z"),
        ({"model": five, "classes": "folders"}, "at least two"),
        ({"model": make_model("test_vit"), "method": "norm"}, "no BatchNorm"),
        ({"classes": "dog,horse"}, "for stock models"),
    ):
        with pytest.raises(Refusal, match=words):
            adapt.classify("sample:emoji", limit=2, **settings)
