"""What a caller can and cannot make the server do."""

import json
import shutil
import threading
import time
from pathlib import Path

import httpx2
import pytest
from gradio.utils import get_upload_folder

from adapt.data import target
from adapt.data.catalogue import SAMPLES

HORSE = min((SAMPLES / "emoji" / "horse").iterdir())


@pytest.fixture
def client(server):
    with httpx2.Client(base_url=f"{server.address}gradio_api", timeout=60) as client:
        yield client


def as_file(path):
    return {"path": str(path), "meta": {"_type": "gradio.FileData"}}


def upload(client, file):
    return Path(client.post("/upload", files={"files": (file.name, file.read_bytes())}).json()[0])


def begin(client, path, **settings):
    body = {"data": [as_file(path), json.dumps(settings)]}
    return f"/call/run/{client.post('/call/run', json=body).json()['event_id']}"


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_no_event_takes_a_folder_an_address_or_a_file_that_was_not_uploaded(server, client):
    theirs = upload(client, HORSE)
    wrong = [get_upload_folder(), theirs.parent, theirs.parent / "..", HORSE, server.address]
    events = [event for event in server.blocks.fns.values() if event.inputs and event.fn]
    assert [event.api_name for event in events] == ["run"]  # test_sessions.py has the page's own
    for event in events:
        for number, path in enumerate(wrong):
            session = f"caller{event._id}x{number}"
            data = [as_file(path)] * len(event.inputs)
            client.post(
                "/queue/join", json={"fn_index": event._id, "data": data, "session_hash": session}
            )
            said = client.get("/queue/data", params={"session_hash": session}).text
            assert "Send one uploaded file" in said
            assert HORSE.name not in said


def test_an_expired_upload_is_refused_without_its_path(client):
    (path := upload(client, HORSE)).unlink()
    said = client.get(begin(client, path)).text
    assert "send it again" in said
    assert path.parent.name not in said


def test_the_operator_chooses_the_device_and_the_precision(client):
    said = client.get(begin(client, upload(client, HORSE), device="cuda", precision="float32")).text
    (result,) = json.loads(said.rpartition("data: ")[2])
    assert (result["settings"]["device"], result["settings"]["precision"]) == ("auto", "auto")


@pytest.mark.parametrize("is_queued", [True, False])
def test_a_run_stops_when_its_client_has_gone(server, client, monkeypatch, is_queued):
    opened, real = [], server.service.runs.open
    monkeypatch.setattr(
        server.service.runs, "open", lambda *a: opened.append(real(*a)) or opened[-1]
    )
    path, slow = upload(client, HORSE), {"method": "geos", "iterations": 50, "scrambles": 256}
    with pytest.raises(httpx2.ReadTimeout):
        if is_queued:
            client.get(begin(client, path, **slow), timeout=2)
        else:
            client.post("/run/run", json={"data": [as_file(path), json.dumps(slow)]}, timeout=2)
    until(lambda: opened and opened[0].work.is_over and not opened[0].work.is_working)
    assert (opened[0].work.taken, opened[0].work.done) == (1, 0)


def test_reading_stops_when_its_client_has_gone(client, monkeypatch, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "doodles", "zip", SAMPLES / "doodle"))
    read, real, has_ended, read_all = [], target.read_picture, threading.Event(), target._read_all

    def slowly(*given):
        read.append(time.sleep(0.5))
        return real(*given)

    def noting_the_end(*given):
        try:
            return read_all(*given)
        finally:
            has_ended.set()

    monkeypatch.setattr(target, "read_picture", slowly)
    monkeypatch.setattr(target, "_read_all", noting_the_end)
    with pytest.raises(httpx2.ReadTimeout):
        client.get(begin(client, upload(client, archive)), timeout=1)
    assert has_ended.wait(90)
    assert 0 < len(read) < 150
