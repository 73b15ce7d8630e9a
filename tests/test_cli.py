import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from adapt.backend import Backend, winograd
from adapt.cli import main
from adapt.evaluation.result import Prediction
from adapt.experiments import calibration, run_cache, streams, tables
from adapt.experiments.run_cache import Mark

ROOT = Path(__file__).parent.parent


def test_run_prints_one_object_and_needs_no_gradio(make_folder, small_pack, tmp_path):
    folder, out = make_folder(dog=3, house=2), tmp_path / "out"
    (folder / "notes.txt").write_text("hello")
    script = "import sys; sys.modules['gradio'] = None; from adapt.cli import main; main()"
    flags = [
        "--pack",
        small_pack,
        "--method",
        "tepla",
        "--sources",
        "photo,cartoon",
        "--batch-size",
        "3",
    ]
    command = [sys.executable, "-c", script, "run", folder, *flags, "--json", "--out", out]
    result = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)
    assert (result["method"], result["sources"], result["images"]) == (
        "tepla",
        ["photo", "cartoon"],
        5,
    )
    assert sorted(p["label"] for p in result["predictions"]) == ["dog"] * 3 + ["house"] * 2
    assert set(result["predictions"][0]) == {
        "file",
        "label",
        "prediction",
        "confidence",
        "frozen_prediction",
    }
    assert [list(step["gradient_norms"]) for step in result["steps"]] == [["photo", "cartoon"]] * 2
    assert result["skipped"] == [{"file": "notes.txt", "reason": "not an image"}]
    assert json.loads((out / "run.json").read_text()) == result
    assert len((out / "predictions.csv").read_text().splitlines()) == 6
    for name in ("accuracy", "gradient_norms", "agreement", "class_accuracy", "confusion"):
        assert Image.open(out / f"{name}.png").width > 1000


def test_without_labels(make_folder, small_pack, tmp_path, capsys):
    folder = (make_folder(dog=2) / "dog").rename(tmp_path / "holiday")
    assert main(["run", str(folder), "--pack", small_pack, "--json", "--out", str(tmp_path)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["accuracy"] is result["frozen_accuracy"] is result["steps"][0]["accuracy"] is None
    figures = {path.stem for path in tmp_path.glob("*.png")}
    assert figures == {"confidence", "gradient_norms", "agreement", "class_mix"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run nowhere", "Cannot open"),
        ("run sample:emoji --method geos --pack pacs-resnet50", "no GeS models"),
        ("run sample:emoji --batch-size many", "batch_size"),
        ("run sample:emoji --colour red", "--colour"),
        ("run sample:emoji --limit 2 --out app.py/x", "app.py"),
        ("bench streams --kinds odd", "'odd'"),
    ],
)
def test_a_refusal_is_one_line_and_status_2(arguments, words, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert main(arguments.split()) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert words in error


def test_a_refusal_of_the_input_does_not_wait_for_pytorch(make_folder, monkeypatch):
    monkeypatch.setenv("SHIFT_LAB_MAX_PICTURES", "1")
    script = "import sys; sys.modules['torch'] = None; from adapt.cli import main; main()"
    command = [sys.executable, "-c", script, "run", make_folder(dog=2)]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "over the limit of 1 pictures" in ended.stderr


@pytest.fixture
def bench(make_folder, small_pack, tmp_path, capsys):
    make_folder("data/cartoon", dog=3, house=3)
    shutil.copytree(tmp_path / "data/cartoon", tmp_path / "data/moon")

    def run(name, *more):
        common = [str(tmp_path / "data"), "--pack", small_pack, "--out", str(tmp_path / "cells")]
        assert main(["bench", name, *common, *more]) == 0
        return capsys.readouterr().out

    return run


def test_bench_accuracy_resumes(bench, monkeypatch):
    table = bench("accuracy", "--methods", "average,tepla-plus.no-gate")
    assert table.startswith("| method | cartoon | moon | mean | held-out 4/5 | predictions |")
    assert table.strip().endswith("| 12 |")
    monkeypatch.setattr(run_cache, "Run", lambda *_: pytest.fail("it ran again"))
    assert bench("accuracy", "--methods", "average,tepla-plus.no-gate") == table
    with pytest.raises(pytest.fail.Exception):
        bench("accuracy", "--methods", "average", "--seed", "1")


def test_bench_streams_notices_a_method_that_does_harm(bench, monkeypatch):
    monkeypatch.setattr("adapt.data.catalogue.DRAWN_DOMAINS", ("emoji",))
    rows = bench("streams", "--kinds", "one-class", "--methods", "norm,average").splitlines()
    assert [row.split("|")[-2].strip() for row in rows if "one-class" in row] == ["MISSED", "met"]


def test_stream_kinds_are_what_they_say(pack):
    import numpy as np

    from adapt.data.catalogue import named_target

    pictures = named_target("sample:doodle", pack.classes).pictures
    made = {
        name: [
            [p.label for p in stream] for stream in kind.streams(pictures, np.random.RandomState(0))
        ]
        for name, kind in streams.KINDS.items()
    }
    assert {len(set(stream)) for stream in made["one-class"]} == {1}
    assert {len(set(stream)) for stream in made["two-classes"]} == {2}
    assert sorted(map(made["imbalanced"][0].count, pack.classes)) == [1] * 6 + [30]
    assert made["sorted"][0] == sorted(made["sorted"][0])
    assert {len(stream) for stream in made["folders-of-5"]} == {5}
    assert made["ten-times"][0] == made["ten-times"][0][:16] * 10


def test_bench_class_is_bounded(capsys):
    assert main(["bench", "class", "--visitors", "1000"]) == 2
    assert "2 to 60 visitors" in capsys.readouterr().err


def test_paired_intervals():
    marks = [Mark(str(n), n < 30, 20 <= n < 40) for n in range(100)]  # 20 fixed, 10 broken
    score = tables.score(marks)
    assert (score.gain, score.interval) == pytest.approx((10, 196 * (0.3 - 0.1**2) ** 0.5 / 10))
    assert tables.score(marks * 10).interval == pytest.approx(score.interval)


def test_bench_speed_times_both_forms(capsys):
    assert main(["bench", "speed", "--works", "tepla", "--steps", "1", "--batch-size", "2"]) == 0
    rows = [row.split("|")[1:-1] for row in capsys.readouterr().out.splitlines()[4:]]
    assert [row[0].split(",")[0].strip() for row in rows] == ["plain tepla", "tepla", "tepla-plus"]
    times = [float(row[1].replace(",", "")) for row in rows]
    assert float(rows[1][2]) == pytest.approx(times[0] / times[1], abs=0.02)
    work = [float(row[3].replace(",", "")) * time for row, time in zip(rows, times, strict=True)]
    assert work[1] < 1.1 * work[0]  # the frozen comparison is not timed, so it is not counted


def test_calibration_error_does_not_let_bins_cancel(bench):
    def said(confidence, answer):
        fields = {"file": "a", "label": "dog", "frozen_prediction": "dog"}
        return Prediction(**fields, prediction=answer, confidence=confidence)

    assert calibration.error([said(1, "house"), said(0.2, "dog")]) == pytest.approx(90)
    assert calibration.error([said(0.5, "house"), said(0.5, "dog")]) == 0
    assert bench("calibration", "--methods", "average").strip().endswith("| 8 |")


def test_the_doctor_needs_no_gradio_and_notices_a_wrong_path(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gradio", None)
    monkeypatch.setattr("adapt.cli.doctor._METHODS", {"tepla": 8})
    monkeypatch.setattr("adapt.backend.choose", lambda *_: Backend(winograd=True))
    assert main(["doctor"]) == 0
    said = capsys.readouterr().out
    assert "torch 2." in said
    assert said.endswith("1 passed, 0 failed\n")
    monkeypatch.setattr(winograd, "convolve", lambda x, weight: x.flip(1))
    assert main(["doctor"]) == 1
    assert "Winograd: FAILED" in capsys.readouterr().out
