import subprocess
import sys

import pytest

from skillsearch import SkillsService
from skillsearch.index import parsing
from tests.resilience.workers import eventually, record_processes

HOST = """
import sys
from skillsearch import SkillsService
from skillsearch.index import parsing

print("started", flush=True)
parsing.usable_cores = lambda: 2
parsing.SKILLS_PER_WORKER = 1
parsing.BATCH_SKILLS = 1
print(SkillsService(sys.argv[1], embedder=None).load().skills)
"""


@pytest.fixture
def root(tmp_path, write_skill):
    for number in range(12):
        write_skill(
            tmp_path / "skills" / f"group-{number // 9}", f"skill-{number % 9}", f"Herds {number} zebras: fast."
        )
    (tmp_path / "skills" / "group-0" / "skill-5" / "SKILL.md").write_bytes(b"")
    return tmp_path / "skills"


@pytest.fixture
def workers(monkeypatch):
    """The processes that get started, on a machine with three cores where any number of skills is enough."""
    monkeypatch.setattr(parsing, "usable_cores", lambda: 3)
    monkeypatch.setattr(parsing, "BATCH_SKILLS", 2)
    return record_processes(monkeypatch)


def outcome(root, cache, progress=None):
    with SkillsService(root, cache, None, progress=progress) as service:
        report = service.load()
        assert len(list((service.index_folder / "segments").iterdir())) == 1
        return report, list(service.skills.values()), service.skill_search("herd 7 zebras", 9, min_score=0)


def test_workers_give_the_same_index_and_a_small_project_starts_none(root, tmp_path, workers, monkeypatch):
    expected = outcome(root, tmp_path / "alone")
    assert workers == []
    monkeypatch.setattr(parsing, "SKILLS_PER_WORKER", 1)
    monkeypatch.setattr(parsing, "_parse", None)  # so that only the workers can have parsed
    assert outcome(root, tmp_path / "helped", lambda *_: [worker.wait() for worker in workers]) == expected
    assert {worker.returncode for worker in workers} == {0}


def test_the_batches_of_a_killed_worker_are_read_by_the_parent(root, tmp_path, workers, monkeypatch):
    def kill_once_a_batch_is_claimed(*_):
        if workers and workers[0].poll() is None:
            assert eventually(lambda: list(tmp_path.glob("helped/indexes/*/segments/*/*/0")))
            for worker in workers:
                worker.kill()
                worker.wait()
            for result in tmp_path.glob("helped/**/0/result"):
                result.unlink()

    expected = outcome(root, tmp_path / "alone")
    monkeypatch.setattr(parsing, "SKILLS_PER_WORKER", 1)
    assert outcome(root, tmp_path / "helped", kill_once_a_batch_is_claimed) == expected
    assert workers


@pytest.mark.parametrize("executable", ["/usr/sbin/uwsgi", "", "/no/such/python"])
def test_an_embedded_interpreter_reads_alone(root, tmp_path, workers, monkeypatch, executable):
    monkeypatch.setattr(parsing, "SKILLS_PER_WORKER", 1)
    monkeypatch.setattr(sys, "executable", executable)
    assert (outcome(root, tmp_path / "cache")[0].skills, workers) == (8, [])


def test_a_host_program_without_a_main_guard_runs_once(root, tmp_path):
    script = tmp_path / "host.py"
    script.write_text(HOST)
    done = subprocess.run([sys.executable, script, root], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["started", "8"]
