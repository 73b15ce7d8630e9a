import threading

import pytest
import torch
import torch.nn.functional as F

from adapt import Refusal
from adapt.backend import Backend, turns
from adapt.serving.scheduler import Job, Priority, Scheduler


def job(name, log, priority=Priority.STREAM):
    return Job((log.append(name) for _ in range(3)), priority)


def test_jobs_take_turns_by_step_and_single_pictures_and_the_lecturer_go_first():
    scheduler, log, gate = Scheduler(), [], threading.Event()
    scheduler.allow(Job((gate.wait() for _ in "x"), Priority.SINGLE_PICTURE), 1)
    jobs = [
        job("w", log, Priority.WARM_UP),
        job("a", log),
        job("b", log),
        job("l", log, Priority.LECTURER),
        job("s", log, Priority.SINGLE_PICTURE),
    ]
    for each in jobs:
        scheduler.allow(each)
    assert scheduler.ahead_of(jobs[2]) == 4
    gate.set()
    scheduler.wait(jobs[0], 10)
    assert "".join(log) == "ssslllabababwww"


def test_a_job_takes_only_the_steps_allowed():
    scheduler, log = Scheduler(), []
    stepped = job("a", log)
    scheduler.allow(stepped, 2)
    scheduler.wait(stepped, 10)
    scheduler.stop(stepped)
    scheduler.allow(stepped)
    scheduler.call(lambda: None)
    assert log == ["a", "a"]


def test_a_failure_shows_no_detail_and_leaves_it_working():
    scheduler = Scheduler()
    with pytest.raises(Refusal, match="failed on the server"):
        scheduler.call(lambda: 1 / 0)
    assert scheduler.call(lambda: 7) == 7


@pytest.fixture
def short_turns(monkeypatch):
    monkeypatch.setattr("adapt.serving.scheduler.TURN_SECONDS", 0)


def endless(priority=Priority.STREAM, peak=0):
    def step():
        while True:
            Backend().convolve(torch.ones(1, 1, 3, 3), torch.ones(1, 1, 3, 3))
        yield

    return Job(step(), priority, peak=peak)


def test_steps_that_never_end_hold_nobody_up_and_can_be_stopped(short_turns):
    scheduler, log = Scheduler(), []
    hogs = [endless(Priority.SINGLE_PICTURE), endless(), endless()]
    for each in [*hogs, modest := job("a", log)]:
        scheduler.allow(each)
    assert scheduler.wait(modest, 30)
    assert (log, scheduler.call(lambda: 7)) == (["a"] * 3, 7)
    assert scheduler.wait_for(lambda: all(hog.interruptions for hog in hogs), 30)
    for hog in hogs:
        scheduler.stop(hog)
        assert scheduler.wait(hog, 30)
        assert hog.refusal is None


def test_large_steps_are_not_under_way_together(short_turns):
    scheduler = Scheduler(step_memory=100)
    first, second, small = endless(peak=40), endless(peak=40), endless(peak=5)
    for each in (first, second, small):
        scheduler.allow(each)
    assert scheduler.wait_for(lambda: small.interruptions > 20, 30)
    assert (first.is_working, second.is_working) == (True, False)
    scheduler.stop(first)
    assert scheduler.wait_for(lambda: second.is_working, 30)
    scheduler.stop(second), scheduler.stop(small)


def test_a_backward_pass_gives_way_too_and_its_gradients_stay():
    x, weight, offers = torch.randn(2, 3, 5, 5, requires_grad=True), torch.randn(3, 3, 3, 3), []
    with turns.giving_way(lambda: offers.append(1)):
        out = Backend().convolve(Backend().convolve(x, weight).relu_(), weight)
        found = torch.autograd.grad(out.sum(), x)
    plain = F.conv2d(F.conv2d(x, weight, padding=1).relu(), weight, padding=1)
    torch.testing.assert_close(found, torch.autograd.grad(plain.sum(), x), atol=1e-3, rtol=0)
    assert len(offers) == 4
