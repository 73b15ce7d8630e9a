"""Saved states, exports and the examples."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch import nn

import adapt
from adapt import Refusal
from adapt.cli import main
from adapt.data import hub
from adapt.data.catalogue import SAMPLES
from adapt.engine.stepping import Stepper
from adapt.training.export import export

ROOT = Path(__file__).parent.parent
EMOJI = sorted((SAMPLES / "emoji").glob("*/*"), key=lambda path: path.name[::-1])


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "tepla-plus"},
        {"method": "tepla", "restore": 0.4, "seed": 1},
        {"method": "decision", "joins": "photo=2"},
        {"method": "t3a", "joins": "photo=1"},
        {"method": "random-source"},
    ],
    ids=lambda settings: settings["method"],
)
def test_two_halves_give_the_answers_of_an_unbroken_run(small_pack, tmp_path, settings):
    settings = settings | {"pack": small_pack, "sources": "photo,sketch", "batch_size": 10}
    whole, first = adapt.classify(EMOJI[:40], **settings), adapt.start(EMOJI[:20], **settings)
    answers = first.finish().predictions
    first.save(tmp_path / "state")
    answers += adapt.classify(EMOJI[20:40], resume=tmp_path / "state").predictions
    assert answers == whole.predictions


@pytest.fixture
def state(small_pack, tmp_path):
    command = ["run", "sample:emoji", "--pack", small_pack, "--sources", "cartoon"]
    assert main([*command, "--method", "tepla", "--save", str(tmp_path / "state")]) == 0
    return str(tmp_path / "state")


def test_a_state_is_refused_by_name_on_other_sources_and_methods(state):
    for settings, words in (
        ({"pack": "pacs-resnet18"}, "the weights of cartoon"),
        ({"sources": "sketch"}, "learned on cartoon"),
        ({"method": "tent"}, "method tepla, not tent"),
    ):
        with pytest.raises(Refusal, match=words):
            adapt.start("sample:doodle", resume=state, **settings)


def test_saving_is_refused_before_the_work(tmp_path, capsys, small_pack):
    (thesis := tmp_path / "thesis.txt").write_text("mine")
    command = ["run", "sample:emoji", "--pack", small_pack, "--save"]
    assert main([*command, str(thesis)]) == main([*command, "s", "--method", "geos"]) == 2
    assert re.search("no saved state.*\n.*no state to save", capsys.readouterr().err)
    assert thesis.read_text() == "mine"


def test_ctrl_c_waits_for_the_batch_and_saves(tmp_path, small_pack, monkeypatch):
    step = Stepper.step

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(Stepper, "step", interrupted)
    assert main(["run", "sample:emoji", "--pack", small_pack, "--save", str(tmp_path / "s")]) == 130
    assert adapt.start("sample:emoji", resume=tmp_path / "s").plan.earlier == 1


def answer_of_the_card(folder, picture):
    (example,) = re.findall(r"```python\n(.*?)\n```", (folder / "README.md").read_text(), re.S)
    assert len(example.splitlines()) <= 10
    shutil.copy(picture, folder / "picture.jpg")
    script = f"import sys; sys.modules['adapt'] = None\n{example}"
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).strip()


def test_an_export_of_a_pack_loads_in_plain_pytorch(state, tmp_path, capsys):
    command = ["export", state, "--pictures", "sample:emoji", "--out", str(tmp_path / "out")]
    assert main(command) == 0
    (agreement,) = re.findall(r"On 32 pictures.* adapter on ([\d.]+)%", capsys.readouterr().out)
    assert float(agreement) > 85
    emoji = adapt.start("sample:emoji", resume=state).target.pictures
    next(p for p in emoji if p.file == "house/noto-house.png").image(96).save(tmp_path / "a.png")
    assert answer_of_the_card(tmp_path / "out", tmp_path / "a.png") == "house"
    assert main(command) == 2


def test_an_export_of_a_stock_model_keeps_its_gain_and_loads_in_timm(tmp_path):
    model = timm.create_model("resnet18.tv_in1k")
    model.load_state_dict(load_file(hub.download("timm/resnet18.tv_in1k", "model.safetensors")))
    model.pretrained_cfg |= {"input_size": (3, 128, 128)}  # to save time
    timm.models.save_for_hf(model, tmp_path / "model", safe_serialization=True)
    labels = {"dog": "dingo", "elephant": "tusker", "guitar": "electric guitar", "house": "barn"}
    spoiled = {"labels": labels, "shift": "contrast", "severity": 1}
    run = adapt.start(
        "sample:emoji", model=tmp_path / "model", classes=[*labels.values()], **spoiled
    )
    run.finish(), run.save(tmp_path / "state")
    resumed = adapt.start("sample:emoji", resume=tmp_path / "state", seed=1, **spoiled)
    exported, adapted, frozen = export(resumed, tmp_path / "out").accuracies
    assert exported - frozen > 0.5 * (adapted - frozen) > 0.05
    guitar = next(p for p in resumed.pictures if p.file == "guitar/twemoji-guitar.png")
    guitar.image(224).save(tmp_path / "faint.png")
    assert answer_of_the_card(tmp_path / "out", tmp_path / "faint.png") == "electric guitar"


def test_a_state_of_format_1_opens():
    """Written by version 0.5.0: never regenerate it."""
    module = nn.Sequential(nn.BatchNorm1d(3))
    adapter = adapt.load(ROOT / "tests" / "state-format-1.safetensors", module)
    assert adapter(torch.eye(3))[0].tolist() == pytest.approx([0.6308, 0.1844, 0.1848], abs=1e-4)


@pytest.mark.parametrize(
    "script", sorted((ROOT / "docs" / "examples").glob("*.py")), ids=lambda p: p.stem
)
def test_the_examples_run(script, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    said = subprocess.check_output(
        [sys.executable, script], cwd=tmp_path, env=environment, text=True
    )
    frozen, adapted = map(int, re.findall(r"(\d+)%", said)[-2:])
    assert adapted > frozen
