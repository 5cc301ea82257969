import gc
import stat
import subprocess
import sys
import tempfile
import threading
import weakref
from pathlib import Path

import pytest

from skillsearch import SkillsService
from skillsearch.index.vectors import FIRST_BATCH
from tests.resilience import workers
from tests.resilience.scenarios import PROCESSES, Counting, answers, kill_while_indexing, write_skills
from tests.resilience.workers import Held, WordHashes, eventually, in_another_process
from tests.stores.samples import DAMAGE, files_under


def clean_answers(root, cache, queries):
    with SkillsService(root, cache, WordHashes()) as service:
        assert service.load().mode == "hybrid"
        return answers(service, queries)


def test_fifty_kills_each_end_with_the_results_of_a_clean_build(skills, queries, tmp_path):
    figures = kill_while_indexing(skills, queries[::20], tmp_path, WordHashes(), kills=50)
    assert (figures["kills"], figures["wrong"], figures["mode"]) == (50, 0, "hybrid")


def test_an_interrupted_index_resumes(skills, root, cache):
    stored = PROCESSES.Value("i")
    enough = PROCESSES.Event()
    process = PROCESSES.Process(target=workers.load_until_killed, args=(root, cache, stored, enough))
    process.start()
    enough.wait(60)
    process.kill()
    process.join()
    mode, embedded = workers.load_and_count(root, cache, 0)
    assert 0 < stored.value < len(skills)
    assert (mode, len(embedded)) == ("hybrid", len(skills) - stored.value)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("files", ["*", "segments/*/*", "manifest/*", "*.sqlite", "catalogs/*/*"])
def test_a_damaged_cache_is_rebuilt_silently(root, cache, queries, damage, files, caplog):
    expected = clean_answers(root, cache, queries[::20])
    damaged = [path for path in files_under(cache) if path.match(files)]
    for path in damaged:
        DAMAGE[damage](path)
    assert damaged
    assert clean_answers(root, cache, queries[::20]) == expected
    assert workers.load_and_count(root, cache, 0) == ("hybrid", [])
    assert not caplog.records


def test_a_cache_deleted_under_a_running_service_comes_back(root, cache, write_skill):
    with SkillsService(root, cache, WordHashes()) as service:
        service.load()
        cache.rename(cache.with_name("trash"))
        write_skill(root, "herding", "Herds zebras.")
        assert service.load().mode == "hybrid"
        assert service.skill_search("herding")["results"][0]["name"] == "herding"
    assert list(cache.rglob("*.sqlite"))


@pytest.mark.parametrize("largest_file", [0, 3000, 50_000])
@pytest.mark.parametrize("warm", [False, True])
def test_a_full_disk_answers_from_memory_and_warns(root, cache, queries, largest_file, warm):
    expected = clean_answers(root, cache if warm else cache.with_name("other"), queries[::20])
    found, after, log = in_another_process(workers.answer_with_full_disk, root, cache, queries[::20], largest_file)
    assert (found, after) == (expected, ("hybrid", False))
    assert len(log) == len(set(log)) <= 2
    assert bool(log) == (not warm or largest_file < 50_000)  # a deletion writes only the small manifest
    assert all("in memory" in line for line in log)
    assert clean_answers(root, cache, queries[::20]) == expected
    assert not list(cache.rglob("*.tmp"))


@pytest.mark.parametrize("warm", [False, True])
def test_a_read_only_cache_answers_from_memory_and_warns(skills, queries, warm):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        root = write_skills(skills, Path(folder, "skills"))
        cache = Path(folder, "cache")
        cache.mkdir()
        expected = clean_answers(root, cache if warm else cache.with_name("other"), queries[::20])
        before = files_under(cache)
        found, after, log = in_another_process(workers.answer_with_read_only_cache, root, cache, queries[::20])
        assert files_under(cache) == before
    assert (found, after) == (expected, ("hybrid", False))
    assert 1 <= len(log) <= 2
    assert all("in memory" in line for line in log)


def test_the_cache_is_private_holds_no_pickle_and_does_not_grow_with_reloads(root, cache, write_skill):
    counts = set()
    with SkillsService(root, cache, WordHashes()) as service:
        service.load()
        for number in range(10):
            write_skill(root, "herding", f"Herds {number} zebras.")
            service.load()
            counts.add(len(files_under(cache)))
    assert len(counts) == 1
    assert [path for path in [cache, *cache.rglob("*")] if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)] == []
    assert {path.suffix for path in files_under(cache)} <= {".arrays", ".sqlite", ".lock", ""}


def test_closing_does_not_wait_for_a_stuck_batch_and_no_other_follows(root, cache):
    held = Held()
    counting = Counting(held)
    service = SkillsService(root, cache, counting, watch=True)
    service.load(timeout=0)
    assert held.inside.wait(60)
    service.close()
    assert (service.status()["skills"], held.has_finished) == (0, False)
    held.go.set()
    assert eventually(lambda: not any(thread.name.startswith("skillsearch-v") for thread in threading.enumerate()))
    assert len(counting.texts) == FIRST_BATCH


def test_a_service_that_is_dropped_without_closing_is_freed(root, cache):
    embedder = WordHashes()
    SkillsService(root, cache, embedder).load()
    embedder = weakref.ref(embedder)
    assert eventually(lambda: gc.collect() >= 0 and embedder() is None)


@pytest.mark.usefixtures("encoder")
@pytest.mark.parametrize("embedded", [0, 16])
def test_leaving_the_interpreter_while_the_model_works_is_quiet_and_leaves_the_rest(
    tmp_path, model_cache, write_skill, embedded
):
    for number in range(600):
        write_skill(tmp_path, f"skill-{number}", f"Number {number} after {embedded}. " + "Some more words. " * 40)
    code = f"""
import sys, time
from skillsearch import SkillsService
service = SkillsService(*sys.argv[1:], watch=True)
service.load(timeout=0)
while service.status()["embedded"] < {embedded}:
    time.sleep(0.01)
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path, model_cache], capture_output=True, check=False)
    assert (done.stdout, done.stderr, done.returncode) == (b"", b"", 0)
    with SkillsService(tmp_path, model_cache) as service:
        assert service.load(embed=False).mode == "keyword"
