import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import adapt
from adapt import Refusal
from adapt.cli import main
from adapt.serving import lesson_runs
from adapt.serving.service import Service
from adapt.teaching import lessons

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "docs" / "teaching.md").read_text()


@pytest.mark.parametrize("name", lessons.read_lessons())
def test_a_lesson_teaches_what_is_true(name):
    service, lesson = Service(), lessons.read_lessons()[name]
    results = lesson_runs.finish(
        service, lesson_runs.open_lesson(service, lesson, lesson.picks()[0])
    )
    assert [verdict for verdict in lesson_runs.verdicts(lesson, results) if not verdict.holds] == []
    assert min(len(run.steps[0].practice or run.steps) for run in results) >= 12


@pytest.fixture
def own_lesson(tmp_path, monkeypatch):
    """Writes the manual's example, on fewer pictures and with some text replaced."""
    monkeypatch.setenv("SHIFT_LAB_LESSONS", str(tmp_path))
    text = re.search(r"```toml\n(.*?)```", MANUAL, re.S)[1].replace("limit = 84", "limit = 14")

    def write(old="", new=""):
        assert old in text
        (tmp_path / "7-own.TOML").write_text(text.replace(old, new), "utf-8-sig", newline="\r\n")

    return write


def test_a_lecturers_own_lesson_is_checked_and_prepared(own_lesson, capsys):
    own_lesson()
    assert list(lessons.read_lessons())[6:] == ["7-own"]
    assert main(["lessons", "check", "7-own", "--seeds", "2"]) == 0
    own_lesson("at_least = 0.1", "at_least = 0.99")
    assert main(["lessons", "check", "7-own", "--seeds", "2"]) == 1
    assert "FAILS" in capsys.readouterr().out
    assert main(["lessons", "prepare", "7-own"]) == 0
    service, lesson = Service(), lessons.read_lessons()["7-own"]
    streams = [s for pick in lesson.picks() for s in lesson_runs.open_lesson(service, lesson, pick)]
    assert [stream.work.is_replay for stream in streams] == [True] * 4


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("title =", "title", "not TOML"),
        ("batch_size", "batch", "no such field"),
        ('"norm"', '"nrom"', "no method 'nrom'"),
        ('"accuracy"]', '"acuracy"]', "no measure"),
        ('of = ["', 'of = ["x', "has no run"),
        ("at_least = 0.1", "", "neither at_least"),
        ('answer = "', 'answer = "x', "not one of its guesses"),
        ("sample:emoji", "/etc", "a sample"),
    ],
)
def test_a_mistake_in_a_lesson_is_named(own_lesson, old, new, words):
    own_lesson(old, new)
    with pytest.raises(Refusal, match=f"7-own.TOML.*{words}"):
        lessons.read_lessons()


def test_the_manuals_own_method_races(small_pack, tmp_path):
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", MANUAL, re.S)[1])
    flags = ["--methods", "halfway,norm", "--limit", "8", "--pack", small_pack, "--out", tmp_path]
    script = f"import runpy; runpy.run_path({str(tmp_path / 'mine.py')!r}, run_name='__main__')"
    command = [sys.executable, "-c", script, "race", "sample:doodle", *flags]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, check=True, text=True).stdout
    assert [line.split(":")[0] for line in said.splitlines()] == ["halfway", "norm"]
    assert (tmp_path / "race.png").read_bytes().startswith(b"\x89PNG")


def test_marking(small_pack, make_folder, tmp_path, capsys):
    (handed_in := tmp_path / "handed in" / "late").mkdir(parents=True)
    settings = {"pack": small_pack, "method": "norm", "sources": "photo", "batch_size": 4}
    run = adapt.start("sample:doodle", **settings)
    next(run), next(run)  # and stopped there
    honest = run.result().signed("=Ada", "Two lines,\nand a comma").model_dump(mode="json")
    forged = honest | {"accuracy": 1.0, "name": "Bo"}
    forged["predictions"] = [p | {"prediction": p["label"]} for p in honest["predictions"]]
    files = {
        "a.JSON": honest,
        "b.json": forged,
        "c.json": adapt.classify(make_folder(dog=2), **settings).model_dump(mode="json"),
        "d.json": honest | {"pack": "someone/else"},
        "e.json": {"cells": []},
        "f.json": forged | {"checkpoints": ["0" * 64]},
        "g.json": {name: value for name, value in honest.items() if name != "checkpoints"},
        "h.json": {name: value for name, value in forged.items() if name != "checkpoints"},
    }
    for name, fields in files.items():
        (handed_in / name).write_text(json.dumps(fields))
    out = tmp_path / "marks.csv"
    command = ["mark", str(handed_in.parent), "--out", str(out), "--check", "--pack", small_pack]
    assert main(command) == 0
    rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines(keepends=True)))
    checks = ["matches", "DIFFERS", "not checked", "not checked", "unreadable"]
    checks += ["DIFFERS", "matches", "DIFFERS"]
    assert "check: 4; could not be checked: 2" in capsys.readouterr().out
    assert [row["check"].split(":")[0] for row in rows] == checks
    assert (rows[0]["name"], rows[0]["answer"]) == ("'=Ada", "Two lines,\nand a comma")
    assert float(rows[0]["accuracy"]) == honest["accuracy"] < 1
    assert main(command) == 2
    assert "may hold your marks" in capsys.readouterr().err

    assert main(["race", str(handed_in / "a.JSON"), str(handed_in / "b.json")]) == 0
    assert "100.0%" in capsys.readouterr().out
    assert main(["race", str(handed_in / "a.JSON"), str(handed_in / "c.json")]) == 2
