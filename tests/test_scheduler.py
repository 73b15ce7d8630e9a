import threading

import pytest

from adapt import Refusal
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
