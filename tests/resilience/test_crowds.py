import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait

import pytest

from skillsearch import SkillsService
from skillsearch._util.files import file_lock
from tests.resilience.scenarios import PROCESSES, Counting, search_during_edits
from tests.resilience.workers import Held, WordHashes, eventually, load_and_count

FORKING = """
import faulthandler, os, sys
from skillsearch import SkillsService

def check():
    service.load()
    result = service.skill_search("慢查询怎么排查")
    print(result["mode"], result["results"][0]["name"], flush=True)

service = SkillsService(sys.argv[1], sys.argv[2], watch=True)
service.load(timeout={timeout})
for _ in range(2):
    if os.fork() == 0:
        faulthandler.dump_traceback_later(60, exit=True)
        check()
        sys.exit()
assert os.wait()[1] == os.wait()[1] == 0
check()
"""


def test_eight_processes_search_while_another_edits(skills, queries, tmp_path):
    figures = search_during_edits(skills, queries, tmp_path, WordHashes(), edits=12)
    assert figures["saw_new"] >= 8
    assert figures["never_existed"] == figures["deleted_yet_seen"] == 0


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, lambda count: ProcessPoolExecutor(count, PROCESSES)])
def test_of_many_that_start_together_one_embeds_each_skill(skills, root, cache, pool):
    with pool(5) as workers:
        runs = list(workers.map(load_and_count, [root] * 5, [cache] * 5, [0.01] * 5))
    embedded = [text for _, texts in runs for text in texts]
    assert {mode for mode, _ in runs} == {"hybrid"}
    assert len(embedded) == len(set(embedded)) == len(skills)


def test_a_writer_waits_for_the_lock_and_then_finds_the_work_done(root, cache):
    reading = threading.Event()
    go = threading.Event()

    def hold(stage, done, total):
        reading.set()
        go.wait(60)

    with (
        SkillsService(root, cache, None, progress=hold) as first,
        SkillsService(root, cache, None) as second,
        ThreadPoolExecutor(2) as pool,
    ):
        loads = [pool.submit(first.load)]
        assert reading.wait(60)
        loads.append(pool.submit(second.load))
        assert not wait(loads, 0.3).done
        go.set()
        assert [load.result().parsed for load in loads] == [len(first.skills), 0]


def test_a_reader_takes_no_lock(root, cache, monkeypatch):
    monkeypatch.setattr("skillsearch.loading.provider.UNSETTLED_NS", -1)
    with SkillsService(root, cache, None) as writer, SkillsService(root, cache, None) as reader:
        writer.load()
        with file_lock(writer.index_folder / "writer.lock"):
            assert reader.skill_search("git-recovery")["results"][0]["name"] == "git-recovery"


def test_others_answer_by_keyword_while_one_embeds(root, cache):
    held = Held()
    idle = Counting(WordHashes())
    with SkillsService(root, cache, held) as first, SkillsService(root, cache, idle) as second:
        first.load(timeout=0)
        assert held.inside.wait(60)
        second.load(timeout=0.2)
        result = second.skill_search("git-recovery")
        assert (result["mode"], result["results"][0]["name"], idle.texts) == ("keyword", "git-recovery", [])
        held.go.set()
        assert second.load().mode == "hybrid"


def test_each_search_during_reloads_sees_one_catalog(tmp_path, cache, write_skill):
    """The root is a link that moves between two catalogs with no name in common."""
    for side in ("left", "right"):
        for number in range(8):
            write_skill(tmp_path / side, f"{side}-{number}", f"Herds {number} zebras on the {side}.")
    root = tmp_path / "root"
    root.symlink_to("left")
    done = threading.Event()
    seen = set()

    def search():
        while not done.wait(0.001):
            hits = service.skill_search("herd zebras", top_k=20, min_score=0)["results"]
            seen.add(tuple(hit["name"].split("-")[0] + hit["description"].split()[-1] for hit in hits))

    with SkillsService(root, cache, WordHashes()) as service, ThreadPoolExecutor(3) as pool:
        service.load()
        searches = [pool.submit(search) for _ in range(3)]
        try:
            for side in ["right", "left"] * 10:
                (tmp_path / "next").symlink_to(side)
                (tmp_path / "next").replace(root)
                assert service.load().mode == "hybrid"
                assert eventually(lambda side=side: (f"{side}{side}.",) * 8 in seen)
        finally:
            done.set()
        assert [search.result() for search in searches] == [None] * 3
    assert seen == {("leftleft.",) * 8, ("rightright.",) * 8}


@pytest.mark.usefixtures("encoder")
@pytest.mark.parametrize("timeout", [None, 0])
def test_workers_forked_after_a_load_can_search(sample_skills, model_cache, tmp_path, write_skill, timeout):
    for name in ("db-ops-sop", "code-review"):
        (tmp_path / name).symlink_to(sample_skills / name)
    for number in range(10):
        write_skill(tmp_path, f"new-{number}", f"Has never been embedded: {os.urandom(4).hex()}.")
    code = FORKING.format(timeout=timeout)
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", code, tmp_path, model_cache]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (run.stderr, run.returncode, run.stdout.count("hybrid"), run.stdout.count("db-ops-sop")) == ("", 0, 3, 3)
