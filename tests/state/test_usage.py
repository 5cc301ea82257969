import json
import random
import subprocess
import sys
import threading
import time

import pytest

from skillsearch import SkillRouter, SkillsService
from skillsearch.cli.main import main
from skillsearch.state import usage
from skillsearch.state.database import Database
from skillsearch.state.usage import MIGRATIONS, UsageLog
from tests.routing.fixtures import KUBERNETES, REVIEW, logged


def test_stats_join_offers_loads_and_outcomes(service, sample_skills, capsys):
    router = SkillRouter(service, top_k=1)
    for loads, outcomes in [(2, [False, True]), (1, [False]), (1, []), (0, [True])]:
        routing_id = router.smart_route(REVIEW)["routing_id"]
        for _ in range(loads):
            router.load_skill("code-review")
        for success in outcomes:
            router.record_outcome(routing_id, success)
    router.smart_route(KUBERNETES)
    router.load_skill("api-design")

    assert main(["stats", "--root", str(sample_skills), "--json"]) == 0
    stats = json.loads(capsys.readouterr().out)
    assert [list(skill.values()) for skill in stats["skills"]] == [
        ["code-review", 4, 3, 0.75, 1, 1, 0.5],
        ["api-design", 0, 1, None, 0, 0, None],
        ["kubernetes-debugging", 1, 0, 0.0, 0, 0, None],
    ]
    assert (stats["turns"], stats["never_used"]) == (5, sorted(set(service.skills) - {"code-review", "api-design"}))
    main(["stats", "--root", str(sample_skills)])
    text = " ".join(capsys.readouterr().out.split())
    assert "4 3 75% 50% code-review" in text
    assert "Never used (10): accessibility-audit," in text


def test_stats_before_any_use_make_no_file(sample_skills, capsys, own_home):
    assert main(["stats", "--root", str(sample_skills)]) == 0
    assert "Never used (12)" in capsys.readouterr().out
    assert not (own_home / "state").exists()


def test_projects_are_kept_apart(service, project):
    SkillRouter(service, project_dir=project / "skills").smart_route(REVIEW)
    SkillRouter(SkillsService(embedder=None, cwd=project / "skills")).smart_route(REVIEW)
    assert (UsageLog().stats()["turns"], UsageLog(project / "skills").stats()["turns"]) == (0, 2)


@pytest.mark.parametrize("log_queries", [False, True])
async def test_no_prompt_text_is_stored_unless_asked_for(service, own_home, log_queries):
    router = SkillRouter(service, "chat", log_queries=log_queries)
    router.smart_route(f"{REVIEW} PRIVATE \ud800")
    await router.use_skill("code-review", "PRIVATE")
    assert len(logged("routed")) == 1
    assert any(b"PRIVATE" in file.read_bytes() for file in (own_home / "state").iterdir()) == log_queries


@pytest.mark.parametrize("by_variable", [False, True])
def test_it_can_be_turned_off(service, own_home, monkeypatch, by_variable):
    monkeypatch.setenv("SKILLSEARCH_USAGE_LOG", "0" if by_variable else "1")
    router = SkillRouter(service, usage_log=by_variable)
    router.record_outcome(router.smart_route(REVIEW, inject=True)["routing_id"], True)
    UsageLog().flush()
    assert not (own_home / "state").exists()


async def test_an_unusable_state_folder_fails_no_turn(service, own_home, caplog):
    (own_home / "state").write_text("a file")
    router = SkillRouter(service, "chat")
    for _ in range(2):
        assert router.smart_route(REVIEW)["skills"]
        assert "instructions" in await router.use_skill("code-review")
        UsageLog().flush()
    assert caplog.text.count("usage is not being logged") == 1


def test_a_locked_log_holds_up_no_turn_and_loses_nothing(service, monkeypatch):
    def write(*arguments, write=usage._write):
        writing.set()
        write(*arguments)

    writing = threading.Event()
    monkeypatch.setattr(usage, "_write", write)
    router = SkillRouter(service)
    with Database("usage", MIGRATIONS).write():
        for _ in range(3):
            assert router.smart_route(REVIEW)["skills"]
            assert writing.wait(60)
    assert len(logged("routed")) == 3


def test_events_reach_the_file_by_themselves(service):
    SkillRouter(service).smart_route(REVIEW)
    deadline = time.monotonic() + 10
    while not Database("usage", MIGRATIONS).read("SELECT * FROM events"):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_nothing_is_lost_at_exit_or_doubled_by_a_fork(sample_skills):
    program = f"""if True:
        import multiprocessing, sys
        from skillsearch import SkillRouter, SkillsService
        router = SkillRouter(SkillsService(sys.argv[1], embedder=None))
        router.smart_route({REVIEW!r})
        worker = multiprocessing.get_context("fork").Process(target=router.smart_route, args=[{REVIEW!r}])
        worker.start()
        worker.join()
        router.smart_route({REVIEW!r})
    """
    subprocess.run([sys.executable, "-c", program, sample_skills], check=True)
    assert len(logged("routed")) == 3


def log_turns(log, count, rng):
    for _ in range(count):
        routing_id = log.record_turn(rng.sample("abcde", rng.randrange(3)), session_id="chat")
        for name in rng.sample("abcdef", rng.randrange(3)):
            log.record(routing_id, "loaded", name)
        if rng.random() < 0.5:
            log.record(routing_id, "outcome", success=rng.random() < 0.7)
    log.flush()


def test_old_turns_are_folded_into_totals_and_stats_lose_nothing(project, own_home, monkeypatch):
    stats = []
    sizes = []
    for limit in (10**9, 60_000):
        monkeypatch.setattr(usage, "MAX_BYTES", limit)
        monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(own_home / str(limit)))
        logs = [UsageLog(), UsageLog(project / "other")]
        rng = random.Random(0)
        for log in logs * 8:
            log_turns(log, 100, rng)
        stats.append([log.stats("abcdefg") for log in logs])
        sizes.append((own_home / str(limit) / "usage.sqlite3").stat().st_size)
    assert stats[0] == stats[1]
    assert (stats[1][0]["turns"], stats[1][0]["never_used"]) == (800, ["g"])
    assert sizes[1] <= 60_000 < sizes[0] / 5


def test_a_large_log_of_the_first_format_shrinks_at_the_next_write(monkeypatch):
    with monkeypatch.context() as first_release:
        first_release.setattr(usage, "MIGRATIONS", MIGRATIONS[:1])
        log_turns(UsageLog(), 1000, random.Random(0))
    before = UsageLog().stats()
    path = Database("usage", MIGRATIONS).path
    monkeypatch.setattr(usage, "MAX_BYTES", 60_000)
    UsageLog().record_turn([])
    assert UsageLog().stats() == before | {"turns": 1001}
    assert path.stat().st_size <= 60_000
