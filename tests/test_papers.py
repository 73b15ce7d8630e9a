"""The papers' protocols, on trees so small that only their structure can be checked."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from adapt.cli import main
from adapt.data.catalogue import SAMPLES
from adapt.data.tree import Tree
from adapt.evaluation.result import Result

PAIR = {"dog": 2, "house": 2}


@pytest.fixture
def bench(tmp_path, capsys):
    def run(*arguments):
        assert main(["bench", *map(str, arguments), "--out", str(tmp_path / "out")]) == 0
        rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
        return {row[0]: row[1:] for row in rows}

    return run


def cells(tmp_path, method):
    files = (tmp_path / "out").glob(f"{method}-????????????????.json")
    return [Result.model_validate(json.loads(file.read_text())[0]) for file in files]


def test_the_tepla_paper(bench, make_tree, small_pack, tmp_path):
    data = make_tree(emoji=PAIR)
    (data / "emoji").rename(data / "cartoon")
    flags = ["--pack", small_pack, "--batch-size", 2, "--preset", "vlcs"]
    rows = bench("tepla", data, *flags, "--parts", "methods,arrivals,restore,batch-size,batches")
    assert {"majority", "decision", "best-source", "3 sources", "restore 0.25", "64"} <= {*rows}
    runs = cells(tmp_path, "tepla")
    assert {run.settings.restore for run in runs} == {0, 0.25, 0.5, 0.75, 1}
    assert {run.settings.batch_size for run in runs} == {2, 8, 16, 32, 64}
    assert {(run.settings.rate, run.settings.momentum) for run in runs} == {(1e-4, 0.001)}
    assert cells(tmp_path, "tent")[0].settings.rate == 1e-3
    (arriving,) = [run for run in runs if run.settings.joins]
    assert arriving.settings.joins == (("sketch", 0), ("art_painting", 2), ("photo", 4))
    assert len(list((tmp_path / "out").glob("figure-*.png"))) == 3


def test_the_geos_paper(bench, make_tree, small_pack, tmp_path, monkeypatch):
    monkeypatch.setattr("adapt.experiments.geos_paper.ENTROPY_WEIGHTS", (0, 0.1))
    data = make_tree(emoji=PAIR, clipart=PAIR, doodle=PAIR)
    flags = ["--domains", "doodle", "--limit", 1, "--iterations", 1, "--pack", small_pack]
    flags += ["--train-epochs", 1, "--train-size", 64]
    parts = "steps,variants,adaptation,entropy,predictive"
    rows = bench("geos", data, *flags, "--parts", parts)
    assert {"GeOS, 1 step", "JiGen + OS", "null hypothesis", "GeOS, rotation", "0.1"} <= {*rows}
    assert rows["Predictive adaptation"][:2] == ["clipart → doodle", "emoji → doodle"]
    manifests = [json.loads(f.read_text()) for f in (tmp_path / "out").glob("packs/*/pack.json")]
    assert len(manifests) == 5 + 2 + 1 + 4
    assert not [m for m in manifests if "doodle" in m["ges"]["all"]["domains"]]
    monkeypatch.setattr("adapt.experiments.geos_paper.train", None)  # nothing is trained again
    assert bench("geos", data, *flags, "--parts", "adaptation")["JiGen"] == rows["JiGen"]


def test_a_target_never_meets_a_model_trained_on_it(make_tree, tmp_path, capsys):
    data = make_tree(emoji=PAIR, doodle=PAIR)
    for flags, status in (([], 2), (["--leave-one-out"], 0)):
        out = str(tmp_path / f"pack{status}")
        schedule = ["--networks", "ges", "--variant", "deep-all", "--epochs", "1", "--size", "64"]
        assert main(["train", str(data), "--out", out, *schedule, *flags]) == 0
        scoring = ["--pack", out, "--methods", "ges", "--out", str(tmp_path / "out")]
        assert main(["bench", "accuracy", str(data), *scoring]) == status
        assert ("no fair target" in capsys.readouterr().err) == bool(status)


def test_office_home_from_the_hub(local_hub, tmp_path):
    names = ["Alarm_Clock", "TV", "Table"]
    notes = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})}
    for part, file in enumerate(sorted((SAMPLES / "emoji" / "dog").iterdir())[:3]):
        image = {"bytes": file.read_bytes(), "path": "00001.jpg"}
        rows = [{"image": image, "domain": "Real World" if part else "Art", "label": part}]
        table = pyarrow.Table.from_pylist(rows).replace_schema_metadata(notes)
        pyarrow.parquet.write_table(table, tmp_path / "part")
        place = ("datasets/flwrlabs/office-home", f"data/train-0000{part}-of-00003.parquet")
        local_hub.files[place] = (tmp_path / "part").read_bytes()
    tree = Tree("office-home")
    (domain,) = tree.domains(["real_world"])
    assert [p.label for p in tree.read(domain, tree.classes([domain])).pictures] == ["TV", "Table"]
