import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import huggingface_hub
import pytest
from packaging.requirements import Requirement

import adapt
from adapt.cli import main
from adapt.models.pack import open_pack
from adapt.publishing import space_files

ROOT = Path(__file__).parent.parent


@pytest.fixture
def hub(local_hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    monkeypatch.setattr(
        "adapt.publishing.repository.HfApi", lambda: huggingface_hub.HfApi(local_hub.address)
    )
    return local_hub


def test_a_trained_pack_goes_to_the_hub_and_back(hub, make_tree, tmp_path, capsys):
    data, out = make_tree(emoji={"dog": 5, "house": 5}), tmp_path / "pets"
    assert main(["train", str(data), "--out", str(out), "--epochs", "1", "--size", "64"]) == 0
    (out / "private notes.txt").write_text("not for the Hub")
    assert main(["publish", "pack", str(out), "someone/pets"]) == 0
    assert hub.repositories["someone/pets"]["visibility"] == "private"
    assert sorted(hub.files_of("someone/pets")) == [
        "README.md",
        "ges/1-all.safetensors",
        "pack.json",
        "sources/1-emoji.safetensors",
    ]
    for path in (data / "emoji", data / "emoji" / "dog" / "00.png"):
        there, here = (adapt.classify(path, pack=pack) for pack in ("someone/pets", out))
        assert there.predictions == here.predictions

    capsys.readouterr()
    assert main(["publish", "pack", str(out), "someone/pets"]) == 2
    assert "--replace" in capsys.readouterr().err
    hub.files["someone/pets", "ges/old.safetensors"] = hub.files["someone/pets", "theirs.txt"] = (
        b"x"
    )
    for flags, visibility in ((["--public"], "public"), ([], "private")):
        assert main(["publish", "pack", str(out), "someone/pets", "--replace", *flags]) == 0
        assert hub.repositories["someone/pets"]["visibility"] == visibility
    assert {"ges/old.safetensors", "theirs.txt"} & {*hub.files_of("someone/pets")} == {"theirs.txt"}


def test_refusals(hub, monkeypatch, capsys):
    def refused(*arguments):
        assert main(["publish", *arguments]) == 2
        return capsys.readouterr().err

    assert "OWNER/NAME" in refused("space", "service")
    assert "publish the pack" in refused("space", "someone/lab", "--pack", "pacs-resnet18")
    monkeypatch.setattr("adapt.publishing.space_files.app_files", lambda: {"app.py": b"broken"})
    hub.stages = ["BUILDING", "BUILD_ERROR"]
    assert "BUILD_ERROR" in refused("space", "someone/lab", "--hardware", "t4-small")
    assert hub.repositories["spaces/someone/lab"]["hardware"] == "t4-small"
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "Invalid credentials" in refused("space", "someone/other")
    monkeypatch.setattr(huggingface_hub, "get_token", lambda: None)
    assert "not logged in" in refused("space", "someone/other")


def test_replacing_a_space_changes_only_what_is_asked(hub, monkeypatch, capsys):
    def publish(*flags, status=0):
        assert main(["publish", "space", "someone/lab", *flags]) == status
        return "".join(capsys.readouterr())

    monkeypatch.setattr("adapt.publishing.space_files.app_files", lambda: {"app.py": b""})
    monkeypatch.setattr("gradio_client.Client.__init__", lambda *_, **__: 1 / 0)
    said = publish("--hardware", "t4-small")
    assert "An example could not be sent" in said
    assert "Could not publish" not in said
    space = hub.repositories["spaces/someone/lab"]
    assert (space["visibility"], space["sleepTimeSeconds"]) == ("public", 3600)
    del space["sleepTimeSeconds"]
    publish("--replace", "--private")
    assert "only you can open it" in publish("--replace")
    assert (space["hardware"], space["visibility"], space["sleepTimeSeconds"]) == (
        "t4-small",
        "private",
        3600,
    )
    assert b"torch==" not in hub.files["spaces/someone/lab", "requirements.txt"]

    hub.last_build, hub.stages = ["RUNNING"] * 4, ["RUNNING_BUILDING", "RUNTIME_ERROR"]
    assert "RUNTIME_ERROR" in publish("--replace", status=2)
    hub.last_build, hub.stages = ["BUILD_ERROR"] * 4, ["BUILDING", "RUNNING"]
    assert "The Space runs" in publish("--replace")


@pytest.mark.parametrize(("hardware", "python"), [("zero-a10g", "3.12.12"), ("t4-small", "3.15")])
def test_a_space_gets_the_header_for_its_hardware(hardware, python):
    files = space_files.configuration(hardware)
    header = huggingface_hub.SpaceCard(files["README.md"].decode()).data.to_dict()
    lines = files["requirements.txt"].decode().splitlines()
    needed = {each.name: each for each in map(Requirement, lines)}
    assert (header["sdk"], header["python_version"]) == ("gradio", python)
    assert ("2.11.0" in needed["torch"].specifier) == (hardware == "zero-a10g")
    assert header["sdk_version"] in needed["gradio"].specifier
    assert (ROOT / header["app_file"]).is_file()
    base = open_pack("pacs-resnet18").manifest.backbone
    assert f"{base.repository} model.safetensors {base.revision}" in header["preload_from_hub"]


def test_a_published_space_starts_on_zero_gpu_behind_its_password(
    hub, tmp_path, monkeypatch, capsys
):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, started = f"http://127.0.0.1:{port}", []

    def start(files):
        for name, data in files.items():
            (tmp_path / "space" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "space" / name).write_bytes(data)
        environment = {
            k: v for k, v in os.environ.items() if k != "SHIFT_LAB_PASSWORD"
        } | hub.secrets
        environment |= {"SPACES_ZERO_GPU": "true", "GRADIO_SERVER_PORT": str(port)}
        environment["PYTHONPATH"] = str(ROOT / "tests" / "zero_gpu_stand_in")
        command = [sys.executable, "app.py"]
        started.append(
            subprocess.Popen(
                command, cwd=tmp_path / "space", env=environment, start_new_session=True
            )
        )
        while started[0].poll() is None:
            with suppress(httpx2.TransportError):
                httpx2.get(address)
                break
            time.sleep(0.2)
        return address

    hub.start_space = start
    monkeypatch.setenv("SHIFT_LAB_PASSWORD", "sesame")
    try:
        assert main(["publish", "space", "someone/lab", "--password"]) == 0
        assert httpx2.get(f"{address}/config").status_code == 401
        wrong = httpx2.post(f"{address}/login", data={"username": "a", "password": "open"})
        assert wrong.status_code == 400
    finally:
        for process in started:
            os.killpg(process.pid, 9)
    said = capsys.readouterr().out
    assert "of 6 example pictures" in said
    assert "refused" not in said
    assert f"{hub.address}/spaces/someone/lab, and directly at {address}" in said
    assert "Give a class the first address" in said
    assert hub.repositories["spaces/someone/lab"]["hardware"] == "zero-a10g"
    files = hub.files_of("spaces/someone/lab")
    assert b"\ntorch==2.11.0\n" in files["requirements.txt"]
    assert not [name for name in files if name.startswith(("tests", ".")) or name.endswith(".pyc")]
