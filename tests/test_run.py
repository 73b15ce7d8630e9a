import csv
import io
import shutil
from dataclasses import replace

import pytest
import torch
from PIL import Image

import adapt
from adapt.data import stream
from adapt.data.catalogue import named_target
from adapt.engine import frozen
from adapt.engine.run import Run
from adapt.methods import BUILT_IN, METHODS
from adapt.models.networks import TunedResNet
from adapt.models.pack import open_pack
from adapt.settings import Settings


@pytest.fixture
def classify(small_pack):
    return lambda path, **settings: adapt.classify(path, **{"pack": small_pack} | settings)


@pytest.mark.parametrize("method", ["tepla", "tepla-plus", "tent", "geos", "geos-plus"])
def test_a_then_b_then_a_gives_a_twice(classify, method):
    size = (
        {"limit": 1} if "geos" in method else {"limit": 32, "batch_size": 16, "sources": "sketch"}
    )
    first, other, again = (
        classify(f"sample:{name}", method=method, **size) for name in ("emoji", "doodle", "emoji")
    )
    assert (first.predictions, first.steps) == (again.predictions, again.steps)
    assert first.steps != other.steps


def test_runs_never_write_the_shared_weights(small_pack):
    for method in METHODS.keys() - {"jigen-os"}:
        moving = method == "geos"
        run = adapt.start(
            "sample:emoji", pack=small_pack, method=method, limit=2, move_backbone=moving
        )
        before = {name: tensor.clone() for name, tensor in run.models[0].weights.items()}
        run.finish()
        assert all(torch.equal(before[name], now) for name, now in run.models[0].weights.items())


def test_labels_only_score(small_pack):
    pack = open_pack(small_pack)
    target = named_target("sample:emoji", pack.classes)
    wrong = replace(target, pictures=tuple(replace(p, label="house") for p in target.pictures))
    settings = Settings(limit=32, batch_size=16, sources=("cartoon",))
    honest, lied_to = (Run(pictures, settings, pack).finish() for pictures in (target, wrong))
    assert [p.confidence for p in honest.predictions] == [p.confidence for p in lied_to.predictions]
    assert honest.accuracy > lied_to.accuracy


@pytest.mark.parametrize("method", ["tepla", "tepla-plus", "geos-plus"])
def test_a_state_survives_pickling(small_pack, method):
    limit = {"limit": 2} if "geos" in method else {"limit": 32, "sources": "cartoon"}
    straight, moved = (
        adapt.start("sample:emoji", pack=small_pack, method=method, batch_size=16, **limit)
        for _ in "ab"
    )
    next(moved)
    further = adapt.start("sample:emoji", pack=small_pack, method=method, batch_size=16, **limit)
    further.take_over(moved)
    assert further.finish().predictions == straight.finish().predictions


@pytest.mark.parametrize("method", ["tepla", "tepla-plus", "tent", "norm", "average"])
def test_33_pictures_give_33_predictions(classify, method):
    result = classify("sample:emoji", method=method, limit=33, sources="photo")
    assert [step.images for step in result.steps] == [32, 1]
    assert len({prediction.file for prediction in result.predictions}) == 33


def test_default_methods_and_order(classify, make_folder):
    folder = make_folder(dog=3, house=3)
    assert classify(folder / "dog" / "00.png").method == "geos-plus"
    assert (
        classify(folder / "dog" / "00.png", pack="pacs-resnet50", sources="photo").method
        == "tepla-plus"
    )
    result = classify(folder)
    files = [p.file for p in result.predictions]
    assert result.method == "tepla-plus"
    assert (
        files != sorted(files) == [p.file for p in classify(folder, order="as-given").predictions]
    )
    assert files != [p.file for p in classify(folder, seed=1).predictions]


def test_the_targets_own_domain_is_left_out_unless_asked_for(classify, make_folder):
    folder = make_folder("Art Painting", dog=1, house=1)
    others = ["photo", "cartoon", "sketch"]
    for path in (folder, folder / "dog", folder / "dog" / "00.png"):
        result = classify(path)
        assert (result.sources, result.left_out_sources) == (others, ["art_painting"])
    assert classify(folder, sources="art_painting").sources == ["art_painting"]
    assert len(classify(make_folder("photos", dog=2)).sources) == 4


def test_frozen_answers_are_computed_once(small_pack, monkeypatch):
    pack, answers, passes = open_pack(small_pack), frozen.Answers(), []
    logits = TunedResNet.logits
    monkeypatch.setattr(TunedResNet, "logits", lambda m, x: passes.append(len(x)) or logits(m, x))
    target = named_target("sample:emoji", pack.classes)
    for limit in (4, 6):
        settings = Settings(method="norm", limit=limit, batch_size=2, sources=("photo",))
        Run(target, settings, pack, answers).finish()
    assert passes == [2, 2, 2]


def test_frozen_answers_do_not_depend_on_other_runs(pack):
    target, shared = named_target("sample:photograph", pack.classes), frozen.Answers()

    def confidences(answers, **settings):
        settings = Settings(method="average", sources=("photo",), **settings)
        return Run(target, settings, pack, answers).finish().predictions

    confidences(shared, batch_size=3)
    confidences(shared, batch_size=9, seed=1)
    assert confidences(shared, batch_size=9) == confidences(frozen.Answers(), batch_size=9)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"method": "tepla", "rate": 0.5, "limit": 8}, "diverged"),
        ({"method": "geos-plus", "rate": 0.5, "limit": 1}, "diverged"),
        ({"method": "ges-tent", "rate": 1, "limit": 1}, "diverged"),
        ({"method": "ges-tent", "rate": 0.05, "limit": 1}, "diverged"),
        ({"method": "t3a", "restore": 0.5}, "t3a would ignore the setting restore"),
        ({"method": "ges-tent", "scrambles": 8}, "would ignore the setting scrambles"),
        ({"method": "geos", "pack": "pacs-resnet50"}, "no GeS models"),
        ({"method": "geos", "sources": "photo"}, "No GeS model"),
        ({"method": "magic"}, "no method 'magic'"),
        ({"sources": "moon"}, "no source 'moon'"),
        ({"sources": []}, "No source"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 10_000}, "SHIFT_LAB_MAX_BATCH_SIZE"),
        ({"rate": float("nan")}, "finite"),
        ({"colour": "red"}, "no such field"),
    ],
)
def test_refusals_name_their_cause(classify, settings, words):
    with pytest.raises(adapt.Refusal, match=words):
        classify("sample:emoji", **settings)


def test_blank_pictures_get_no_confident_answer(classify, make_folder, tmp_path):
    (tmp_path / "blank").mkdir()
    Image.new("RGB", (50, 50), "white").save(tmp_path / "blank" / "a.png")
    Image.new("RGB", (1, 1), "red").save(tmp_path / "blank" / "b.png")
    with pytest.raises(adapt.Refusal, match="blank"):
        classify(tmp_path / "blank")
    folder = make_folder(dog=2)
    shutil.copy(tmp_path / "blank" / "b.png", folder)
    result = classify(folder, order="as-given")
    assert result.predictions[0].confidence == pytest.approx(1 / 7)
    assert "Blank" in result.warnings[0]


def test_running_out_of_memory_is_a_refusal_and_the_next_run_works(classify, monkeypatch):
    with monkeypatch.context() as patch:
        greedy = replace(METHODS["norm"], step=lambda *_: torch.empty(2**60, dtype=torch.uint8))
        patch.setitem(METHODS, "norm", greedy)
        with pytest.raises(adapt.Refusal, match="not enough memory"):
            classify("sample:emoji", method="norm", limit=2)
    assert classify("sample:emoji", method="norm", limit=2).images == 2


def test_a_file_name_stays_text_in_the_csv(classify, make_folder):
    folder = make_folder(dog=2) / "dog"
    (folder / "00.png").rename(folder / "=1+1;=2.png")
    rows = list(csv.DictReader(io.StringIO(classify(folder, order="as-given").as_csv())))
    assert [(row["file"], row["label"]) for row in rows] == [
        ("01.png", "dog"),
        ("'=1+1;=2.png", "dog"),
    ]


def test_a_shorter_stream_is_the_start_of_a_longer_one():
    assert (
        stream.ordered(range(50), "shuffled", 3, 10)
        == stream.ordered(range(50), "shuffled", 3, None)[:10]
    )


CHANGED = {"rate": 0.003, "momentum": 0.5, "optimiser": "sgd", "restore": 1, "iterations": 2}
CHANGED |= {"scrambles": 3, "move_backbone": True, "trace": True}


@pytest.mark.parametrize("name", [m.name for m in BUILT_IN if m.settings and m.name != "jigen-os"])
def test_every_setting_that_a_method_accepts_changes_its_run(classify, name):
    is_stream = METHODS[name].is_stream
    usual = {"limit": 24, "batch_size": 12, "sources": "sketch"} if is_stream else {"limit": 1}
    usual |= {} if is_stream else {"shift": "noise"}  # or it is too sure for a change to show

    def steps(**changed):
        return classify("sample:emoji", method=name, **usual, **changed).steps

    plain = steps()
    for setting in CHANGED.keys() & METHODS[name].settings:
        assert steps(**{setting: CHANGED[setting]}) != plain, setting


def test_images_lists_and_the_home_folder(classify, make_folder, monkeypatch):
    folder = make_folder(dog=2, house=1)
    paths = sorted(folder.glob("*/*"), reverse=True)
    by_path, by_image = classify(paths), classify([Image.open(path) for path in paths])
    assert [(p.file, p.label) for p in by_path.predictions] == [
        (str(path), path.parent.name) for path in paths
    ]
    assert [p.file for p in by_image.predictions] == ["0", "1", "2"]
    assert [p.confidence for p in by_path.predictions] == [
        p.confidence for p in by_image.predictions
    ]
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(folder))
    (one,), (other,) = (classify(x).predictions for x in ("~/house/00.png", Image.open(paths[0])))
    assert one.confidence == other.confidence
    for wrong, words in (([], "no readable picture"), (7, "not int"), ([folder], "by itself")):
        with pytest.raises(adapt.Refusal, match=words):
            classify(wrong)


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")]
)
def test_the_callers_mode_changes_nothing(classify, small_pack, tmp_path, mode):
    unloaded = shutil.copytree(small_pack, tmp_path / "pack")
    for settings in ({"limit": 1}, {"method": "tepla", "limit": 4, "sources": "photo"}):
        with mode():
            inside = classify("sample:emoji", pack=unloaded, **settings)
        assert inside.predictions == classify("sample:emoji", pack=unloaded, **settings).predictions


def test_a_result_before_any_step_is_refused(small_pack):
    with pytest.raises(adapt.Refusal, match="take a step first"):
        adapt.start("sample:emoji", pack=small_pack).result()
