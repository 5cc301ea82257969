import threading

import pytest

from skillsearch.index.worker import Worker


@pytest.fixture
def done():
    return []


@pytest.fixture
def go():
    return threading.Event()


@pytest.fixture
def worker(done, go):
    """Its first task runs until `go` is set, and then notes whether it was told to stop."""
    inside = threading.Event()

    def hold(stop):
        inside.set()
        go.wait(60)
        done.append("stopped" if stop.is_set() else "finished")

    worker = Worker("test", close_wait=0, release=lambda: done.append("released"))
    worker.start(hold)
    assert inside.wait(60)
    return worker


def finish(worker, go):
    go.set()
    worker.wait(60)
    assert not worker.is_busy


def test_of_the_tasks_that_wait_only_the_newest_runs(worker, done, go):
    worker.submit(lambda: done.append("older"))
    worker.submit(lambda: done.append("newer"))
    finish(worker, go)
    assert done == ["finished", "newer"]


def test_closing_releases_only_after_the_running_task(worker, done, go):
    worker.submit(lambda: done.append("waiting"))
    worker.close()
    assert done == []
    finish(worker, go)
    assert done == ["stopped", "released"]


def test_a_task_that_follows_closing_keeps_what_it_uses(worker, done, go):
    worker.close()
    worker.start(lambda stop: done.append(stop.is_set()))
    finish(worker, go)
    assert done == ["stopped", False]


def test_an_error_is_reported_and_the_next_task_runs(worker, done, go, monkeypatch):
    def fail():
        worker.submit(lambda: done.append("next"))
        raise KeyboardInterrupt

    monkeypatch.setattr(threading, "excepthook", lambda failure: done.append(failure.exc_type))
    worker.submit(fail)
    finish(worker, go)
    assert done == ["finished", KeyboardInterrupt, "next"]
