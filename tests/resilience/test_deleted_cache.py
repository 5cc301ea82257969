"""The cache may be deleted at any moment of a load."""

import itertools
import shutil
import sqlite3

import pytest

from skillsearch import SkillsService
from skillsearch._util import arrays, files
from skillsearch.index import parsing
from tests.resilience.workers import WordHashes, record_processes

COUNT = 6


@pytest.fixture
def skills(tmp_path, write_skill, monkeypatch):
    """Enough for several runs, which all go to the disk."""
    monkeypatch.setattr(parsing, "BATCH_SKILLS", 3)
    monkeypatch.setattr(parsing, "MAX_HELD_BYTES", 0)
    for number in range(COUNT):
        write_skill(tmp_path / "skills", f"herd-{number}", f"Herds {number} zebras.")
    return tmp_path / "skills"


def assert_loads(skills, cache, store="local", progress=None):
    with SkillsService(skills, cache, WordHashes(), store, require_hybrid=True, progress=progress) as service:
        assert service.load().skills == COUNT
        found = service.skill_search("herds 4 zebras", min_score=0)
    assert (found["mode"], found["results"][0]["name"]) == ("hybrid", "herd-4")


def test_after_any_step_that_touches_the_disk(skills, tmp_path, monkeypatch, caplog):
    def then_delete(function):
        def call(*arguments, **options):
            result = function(*arguments, **options)
            if next(steps) == moment:
                shutil.rmtree(cache, ignore_errors=True)
            return result

        return call

    for owner, name in [
        (arrays, "make_private"),
        (arrays, "write_atomically"),
        (files, "make_private"),
        (sqlite3, "connect"),
    ]:
        monkeypatch.setattr(owner, name, then_delete(getattr(owner, name)))
    arrays._warn_once.cache_clear()
    for moment in itertools.count():
        steps = itertools.count()
        cache = tmp_path / f"cache-{moment}"
        assert_loads(skills, cache)
        if next(steps) <= moment:
            break
    assert moment > 15
    assert caplog.text == ""


@pytest.mark.parametrize("store", ["local", "chroma"])
def test_again_and_again(skills, tmp_path, store, monkeypatch):
    monkeypatch.setattr("skillsearch.index.vectors.FIRST_BATCH", 2)
    assert_loads(skills, tmp_path / "cache", store, lambda *_: shutil.rmtree(tmp_path / "cache", ignore_errors=True))


@pytest.mark.parametrize("done", [0, COUNT])
def test_when_workers_have_read(skills, tmp_path, monkeypatch, done):
    def delete(*report):
        for worker in workers:
            worker.wait()
        if report[:2] == ("read", done):
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)

    workers = record_processes(monkeypatch)
    monkeypatch.setattr(parsing, "usable_cores", lambda: 2)
    monkeypatch.setattr(parsing, "SKILLS_PER_WORKER", 1)
    assert_loads(skills, tmp_path / "cache", progress=delete)
    assert workers
