"""What --out keeps, whatever goes wrong."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from adapt.cli import main
from adapt.engine.stepping import Stepper

ROOT = Path(__file__).parent.parent


@pytest.fixture
def run(make_folder, small_pack, tmp_path):
    folder = make_folder(dog=3, house=3)
    flags = ["--pack", small_pack, "--sources", "photo", "--batch-size", "2"]
    return lambda *more, out=tmp_path / "out": [
        "run",
        str(folder),
        *flags,
        "--out",
        str(out),
        *more,
    ]


def saved(folder):
    return json.loads((folder / "run.json").read_text("utf-8"))


def test_an_interrupted_run_keeps_its_answers_and_says_that_they_are_partial(
    run, tmp_path, monkeypatch, capsys
):
    real = Stepper.step

    def interrupted(stepper, *given):
        if stepper.taken == 2:
            raise KeyboardInterrupt
        return real(stepper, *given)

    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "step", interrupted)
        assert main(run()) == 130
    out = tmp_path / "out"
    assert (saved(out)["images"], saved(out)["total"]) == (4, 6)
    assert "after 4 of 6" in (out / "PARTIAL.txt").read_text()
    assert "Partial" in capsys.readouterr().out
    assert main(run()) == 0
    assert not (out / "PARTIAL.txt").exists()


def test_a_closed_pipe_or_a_narrow_encoding_loses_nothing(run, tmp_path):
    (tmp_path / "pictures/dog/00.png").rename(tmp_path / "pictures/dog/犬.png")
    options = {"cwd": ROOT, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    command = [sys.executable, "-m", "adapt", *run("--method", "average")]
    assert rb"\u72ac.png" in subprocess.check_output(command, **options)
    (tmp_path / "out/run.json").unlink()
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, **options)
    os.close(writer)
    assert b"Traceback" not in ended.stderr
    assert "dog/犬.png" in [p["file"] for p in saved(tmp_path / "out")["predictions"]]


def test_a_full_disk_leaves_the_last_files_whole_and_is_named(run, tmp_path, capsys):
    resource = pytest.importorskip("resource")
    assert main(run()) == 0
    before = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2048, usual[1]))
    try:
        assert main(run("--seed", "1")) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert {file: file.read_bytes() for file in (tmp_path / "out").iterdir()} == before
    assert f"{tmp_path / 'out' / 'run.json'}: File too large" in capsys.readouterr().err


@pytest.mark.parametrize("inside", ["", "results"])
def test_a_reused_folder_inside_the_input_holds_one_run_and_is_not_read(run, tmp_path, inside):
    out = tmp_path / "pictures" / inside
    assert main(run(out=out)) == 0
    assert (out / "gradient_norms.png").exists()
    assert main(run("--method", "average", out=out)) == 0
    assert not (out / "gradient_norms.png").exists()
    assert (saved(out)["images"], saved(out)["skipped"]) == (6, [])


def test_a_picture_that_is_named_like_a_figure_is_read_and_kept(run, tmp_path):
    own = (tmp_path / "pictures/dog/00.png").rename(tmp_path / "pictures/dog/practice.png")
    assert main(run(out=own.parent)) == 0
    assert (own.exists(), saved(own.parent)["images"]) == (True, 6)
