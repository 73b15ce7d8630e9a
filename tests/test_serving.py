"""Sharing, replays, memory, rooms and ZeroGPU, without the page."""

import gc
import importlib
import time
import weakref
from dataclasses import replace
from pathlib import Path
from threading import current_thread

import pytest
import torch

from adapt import Refusal
from adapt.data.catalogue import named_target
from adapt.data.target import TargetSet
from adapt.engine.plan import Plan
from adapt.engine.run import Run
from adapt.engine.stepping import Stepper
from adapt.methods import METHODS
from adapt.serving import replays, zero_gpu
from adapt.serving.rooms import Rooms
from adapt.serving.scheduler import Priority
from adapt.serving.service import Service
from adapt.serving.sessions.pictures import Pictures
from adapt.serving.sessions.room import RoomSession
from adapt.serving.sessions.session import Identity
from adapt.serving.visitors import Visitors

SETTINGS = {"method": "tepla", "sources": "photo,sketch", "limit": 12, "batch_size": 3}


@pytest.fixture
def make_service(small_pack, tmp_path):
    return lambda: Service([small_pack], cache=tmp_path)


@pytest.fixture
def target(pack):
    return named_target("sample:emoji", pack.classes)


@pytest.fixture
def steps_taken(monkeypatch):
    taken, real = [], Stepper.step
    monkeypatch.setattr(Stepper, "step", lambda *given: taken.append(1) or real(*given))
    monkeypatch.setattr("adapt.serving.streams.REPLAY_SECONDS", 0.01)
    return taken


def opened(service, target, **changes):
    return service.runs.open(target, service.settings(SETTINGS | changes), service.pack("small"))


def advanced(service, stream, *steps):
    service.runs.advance([stream], *steps)
    service.runs.wait([stream])
    return stream


def without_time(result):
    return result.model_copy(update={"seconds": 0})


def alone(service, target, **changes):
    return without_time(
        Run(target, service.settings(SETTINGS | changes), service.pack("small")).finish()
    )


def test_a_run_is_computed_once_and_each_follower_keeps_their_own_place(
    make_service, target, steps_taken
):
    service = make_service()
    stepping, leaving, staying = (opened(service, target) for _ in range(3))
    advanced(service, stepping, 1)
    service.runs.stop([advanced(service, leaving, 2)])
    assert len(steps_taken) == 2
    advanced(service, staying)
    assert [stream.shown for stream in (stepping, leaving, staying)] == [1, 2, 4]
    replay = advanced(restarted := make_service(), opened(restarted, target))
    assert (len(steps_taken), replay.work.is_replay, staying.work.is_replay) == (4, True, False)
    assert replay.seen().result == staying.seen().result
    assert without_time(advanced(service, stepping).seen().result) == alone(service, target)


def test_what_is_not_replayed(make_service, target, tmp_path, monkeypatch):
    service = make_service()
    advanced(service, opened(service, replace(target, name=None)))
    service.runs.stop([advanced(service, opened(service, target), 1)])
    assert not list(tmp_path.rglob("*.safetensors"))  # neither an upload nor half a run
    advanced(service, opened(service, target))
    assert opened(service, target).work.is_replay
    assert not opened(service, target, seed=1).work.is_replay
    other_pack = service.runs.open(
        target, service.settings(SETTINGS), service.pack("pacs-resnet18")
    )
    assert not other_pack.work.is_replay
    with monkeypatch.context() as patch:
        patch.setattr(replays, "CODE_VERSION", "newer")
        assert not opened(service, target).work.is_replay
    (file,) = tmp_path.rglob("*.safetensors")
    whole = file.read_bytes()
    for damaged in (whole[:100], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        file.write_bytes(damaged)
        assert not opened(service, target).work.is_replay


def test_a_students_method_is_not_replayed_after_a_restart(make_service, target, monkeypatch):
    step = torch.no_grad()(lambda *given: METHODS["norm"].step(*given))
    monkeypatch.setitem(METHODS, "mine", replace(METHODS["norm"], name="mine", step=step))
    service = make_service()
    for method in ("mine", "norm"):
        advanced(service, opened(service, target, method=method))
    assert opened(service, target, method="mine").work.is_replay
    monkeypatch.setattr(replays, "_THIS_PROCESS", "another")
    assert [opened(service, target, method=m).work.is_replay for m in ("mine", "norm")] == [
        False,
        True,
    ]


def test_only_the_computing_thread_touches_the_device(make_service, target, monkeypatch):
    service, threads, load = make_service(), [], Plan.load
    monkeypatch.setattr(Plan, "load", lambda *a: threads.append(current_thread().name) or load(*a))
    advanced(service, opened(service, target))
    assert opened(service, target).work.is_replay
    assert threads == ["compute"] * 2


def test_runs_that_interrupt_each_other_give_the_answers_of_runs_alone(
    make_service, target, monkeypatch
):
    monkeypatch.setattr("adapt.serving.scheduler.TURN_SECONDS", 0.005)
    service, names = make_service(), ("tepla", "norm", "tent")
    service.runs.advance(streams := [opened(service, target, method=name) for name in names])
    service.runs.wait(streams)
    assert all(stream.work.interruptions for stream in streams)
    found = [without_time(stream.seen().result) for stream in streams]
    assert found == [alone(service, target, method=name) for name in names]


def test_the_cache_drops_the_least_recently_used(make_service, target, tmp_path, monkeypatch):
    service = make_service()
    advanced(service, opened(service, target, seed=0, limit=3))
    size = next(tmp_path.rglob("*.safetensors")).stat().st_size
    monkeypatch.setenv("SHIFT_LAB_MAX_CACHE_MB", str(2.5 * size / 1e6))
    advanced(service, opened(service, target, seed=1, limit=3))
    opened(service, target, seed=0, limit=3)
    advanced(service, opened(service, target, seed=2, limit=3))
    kept = [opened(service, target, seed=seed, limit=3).work.is_replay for seed in range(3)]
    assert kept == [True, False, True]


@pytest.mark.parametrize("is_followed", [False, True])
def test_a_source_switched_on_in_mid_stream(make_service, target, steps_taken, is_followed):
    service = make_service()
    old = advanced(service, opened(service, target, sources="sketch"), 2)
    if is_followed:  # someone else takes the shared run past the place of the switch
        advanced(service, opened(service, target, sources="sketch"), 3)
    settings = service.settings(SETTINGS | {"joins": "photo=2"})
    new = advanced(service, service.runs.branch(old, settings, service.pack("small")))
    assert len(steps_taken) == (7 if is_followed else 4)
    result = new.seen().result
    assert [len(step.gradient_norms) for step in result.steps] == [1, 1, 2, 2]
    assert without_time(result) == alone(service, target, joins="photo=2")


def test_a_switch_while_running_computes_no_step_twice(make_service, target, steps_taken):
    service = make_service()
    service.runs.advance([old := opened(service, target, sources="sketch", limit=90)])
    service.runs.scheduler.wait_for(lambda: old.shown >= 2)
    at = service.runs.settle(old)
    service.runs.wait([old])
    assert at == old.shown
    settings = replace(old.settings, sources=("photo", "sketch"), joins=(("photo", old.shown),))
    new = advanced(service, service.runs.branch(old, settings, service.pack("small")), 1)
    assert len(steps_taken) == new.shown == old.shown + 1


def test_paused_runs_are_set_aside_and_go_on_as_they_were(make_service, target, monkeypatch):
    monkeypatch.setenv("SHIFT_LAB_MAX_MEMORY_GB", "0.15")
    service, own = make_service(), TargetSet(target.pictures)
    paused = [opened(service, own) for _ in range(4)]
    for stream in paused:
        service.runs.advance([stream], 1)
        assert service.runs.wait([stream], 60)
    assert [stream.work.run._stepper is None for stream in paused] == [True] * 3 + [False]
    assert without_time(advanced(service, paused[0]).seen().result) == alone(service, own)


def test_leaving_frees_memory(make_service, target, monkeypatch):
    monkeypatch.setenv("SHIFT_LAB_MAX_MEMORY_GB", "0.15")
    service, own = make_service(), TargetSet(target.pictures)
    with pytest.raises(Refusal, match="smaller batch"):
        opened(service, own, batch_size=64, limit=64)
    visitors = Visitors(service)
    session = visitors.admit(Identity("a"), "tab=folder&batch_size=2", None).sessions["folder"]
    session.do("step")
    service.runs.wait(session.shown.streams)
    service.runs.scheduler.call(lambda: None)
    run = weakref.ref(session.shown.streams[0].work.run)
    gc.disable()  # memory must not wait for a collection
    try:
        visitors.forget("a")
        assert run() is None
    finally:
        gc.enable()


def test_large_uploads_are_capped_together(make_service, target, monkeypatch):
    monkeypatch.setenv("SHIFT_LAB_MAX_MEMORY_GB", "0.5")
    service, large = (
        make_service(),
        TargetSet((replace(target.pictures[0], data=bytes(25_000_000)),)),
    )
    first, second = Pictures(service), Pictures(service)
    service.hold_upload(first, large)
    service.hold_upload(second, TargetSet(target.pictures))
    with pytest.raises(Refusal, match="other large uploads"):
        service.hold_upload(second, large)
    del first
    service.hold_upload(second, large)


def test_rooms(make_service, target, monkeypatch):
    for name, value in {"ROOMS": 2, "ROOM_DRAWINGS": 3, "DRAWINGS_EACH": 2}.items():
        monkeypatch.setenv(f"SHIFT_LAB_MAX_{name}", str(value))
    service, pictures = make_service(), iter(target.pictures)
    rooms = service.rooms
    room, students = rooms.open("small", ["dog"], "a"), rooms.open("small", ["dog"], "b")
    assert (rooms.owned(room.secret), rooms.owned(room.code), rooms.owned(None)) == (
        room,
        None,
        None,
    )
    priorities = [RoomSession(service, Identity("page", browser)).priority for browser in "ab"]
    assert priorities == [Priority.LECTURER, Priority.STREAM]
    for sender in "aab":
        rooms.send(f" {room.code.lower()}", sender, next(pictures), "dog")
    for act, words in (
        (lambda: rooms.open("small", ["dog"], "c"), "2 rooms"),
        (lambda: rooms.send(room.code, "a", next(pictures), "dog"), "from one visitor"),
        (lambda: rooms.send(room.code, "c", next(pictures), "dog"), "in a room"),
        (lambda: rooms.send(room.code, "c", target.pictures[0], "dog"), "sent already"),
        (lambda: rooms.send(room.code, "c", next(pictures), "cat"), "Choose what"),
        (lambda: rooms.send("NOROOM", "c", next(pictures), "dog"), "no open room"),
    ):
        with pytest.raises(Refusal, match=words):
            act()
    assert (len(room.pool), room.approved(), students.pool) == (3, [], {})


def test_a_room_expires_by_itself(target, monkeypatch):
    monkeypatch.setenv("SHIFT_LAB_MAX_ROOM_MINUTES", "0.005")
    rooms = Rooms()
    room = rooms.open("small", ["dog"], "a")
    rooms.send(room.code, "a", target.pictures[0], "dog")
    time.sleep(1)
    assert (rooms.owned(room.secret), room.pool) == (None, {})


@pytest.fixture
def spaces(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "zero_gpu_stand_in")
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    monkeypatch.setattr(zero_gpu, "MOST_PICTURES", 6)
    module = importlib.reload(importlib.import_module("spaces"))
    yield module
    for worker in module.workers:
        worker.kill()


def same_answers(one, other):
    """The worker computes on one thread, which may round differently."""
    assert [p.prediction for p in one.predictions] == [p.prediction for p in other.predictions]
    confidences = ([p.confidence for p in run.predictions] for run in (one, other))
    assert next(confidences) == pytest.approx(next(confidences), abs=0.02)


def test_zero_gpu_splits_runs_and_spends_nothing_on_pauses_or_replays(
    spaces, make_service, target, steps_taken
):
    service = make_service()
    spaces.request.set("visitor")
    stream = advanced(service, opened(service, target), 1)
    other = advanced(
        service, opened(service, target, method="tepla-plus")
    )  # the same worker serves it
    assert (len(spaces.calls), stream.work.done) == (3, 1)
    advanced(service, stream)
    assert advanced(service, opened(service, target)).work.is_replay
    assert (spaces.calls, len(spaces.workers), steps_taken) == (["visitor"] * 5, 1, [])
    same_answers(stream.seen().result, alone(service, target))
    same_answers(other.seen().result, alone(service, target, method="tepla-plus"))
    assert "diverged" in str(advanced(service, opened(service, target, rate=0.9)).refusal)


def test_a_zero_gpu_call_ends_in_time(spaces, make_service, target, monkeypatch):
    monkeypatch.setattr(zero_gpu, "DURATION", 0)
    service = make_service()
    assert advanced(service, opened(service, target)).is_complete
    assert len(spaces.calls) == 4


@pytest.mark.parametrize("quota", [0, 1])
def test_a_refused_gpu_leaves_the_run_to_the_cpu(spaces, make_service, target, steps_taken, quota):
    spaces.quota, service = quota, make_service()
    result = advanced(service, opened(service, target)).seen().result
    assert (len(steps_taken), result.warnings) == (4 - 2 * quota, [zero_gpu.ON_THE_CPU])
    same_answers(result, alone(service, target))
