"""Fixtures that the tests of the agent layer share."""

import queue
import re
import sqlite3
from contextlib import closing

import pytest

from skillsearch import SkillCatalog, SkillsService
from skillsearch._util.paths import state_folder
from skillsearch.sdk import get_registry
from skillsearch.state.usage import UsageLog

REVIEW = "review this pull request"
KUBERNETES = "my kubernetes pod is in CrashLoopBackOff"
NONSENSE = "zxqv wibble frobnicate"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty working folder, and no Python skills from other tests."""
    monkeypatch.chdir(tmp_path)
    get_registry().clear()
    yield tmp_path
    get_registry().clear()
    UsageLog().flush()


@pytest.fixture
def service(sample_skills, project):
    """The sample skills, and whatever a test writes to `project / "skills"`."""
    (project / "skills").mkdir()
    with SkillsService([project / "skills", sample_skills], embedder=None) as service:
        yield service


class Learner(SkillsService):
    """Tells which turns it has observed."""

    def __init__(self, *args, **options):
        super().__init__(*args, embedder=None, learn=True, **options)
        self._observed = queue.SimpleQueue()

    def observe(self, message, loaded=()):
        super().observe(message, loaded)
        self._observed.put((message, list(loaded)))

    def next(self, count=1):
        """Wait for so many turns, without ending any."""
        return [self._observed.get(timeout=30) for _ in range(count)]

    def rest(self):
        """Close, which ends the open turns, and return all that `next` has not."""
        self.close()
        return self.next(self._observed.qsize())


@pytest.fixture
def learner(sample_skills, service, project):
    """As `service`, with `learn=True`."""
    with Learner([project / "skills", sample_skills]) as learner:
        yield learner


@pytest.fixture
def add_skill(service, project, write_skill):
    def add(name, *args, **kwargs):
        path = write_skill(project / "skills", name, *args, **kwargs)
        service.load()
        return path

    return add


def fillers(count):
    description = "Carries out procedure number {} of the office's handbook, step by step."
    return [{"name": f"filler-{n:04}", "description": description.format(n), "body": "Do it."} for n in range(count)]


def promote(name="reindex", project_dir=None, session_id=None):
    """Make a learned skill, and return its catalog."""
    catalog = SkillCatalog(project_dir)
    learning = catalog.record_learning("SECRET steps.", session_id=session_id)
    catalog.promote_skill(learning["id"], name, "Rebuild the zebra index.")
    return catalog


def logged(kind):
    """The routing id and skill of each event of one kind."""
    UsageLog().flush()
    with closing(sqlite3.connect(state_folder() / "usage.sqlite3")) as connection:
        return connection.execute(
            "SELECT routing_id, skill FROM events WHERE kind = ? ORDER BY time", [kind]
        ).fetchall()


def tools_named(text):
    return set(re.findall(r"\b(?:(?:load|use|install)_skill|(?:list|search)_skills|skill_(?:search|get|list))\b", text))
