"""A router on a learning service, in a program's own loop."""

import asyncio
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillsearch import SkillRouter, SkillsService
from skillsearch.routing import observer
from skillsearch.routing.router import preview_route
from skillsearch.sdk import agent
from skillsearch.state.turns import TurnStore, turns_folder
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW, Learner


def stored():
    return [turn.skills for turn in TurnStore(turns_folder(), "keyword").read(0).turns.values()]


def test_a_turn_ends_with_its_conversations_next_and_has_all_its_loads(learner):
    router = SkillRouter(learner)
    router.smart_route(REVIEW)
    for name in ("code-review", "api-design", "code-review", "no-such-skill"):
        router.tools.call_sync("use_skill", {"name": name})
    router.smart_route(NONSENSE, [REVIEW])
    assert learner.next() == [(REVIEW, ["api-design", "code-review"])]
    router.smart_route(KUBERNETES, [NONSENSE])  # a history may be trimmed
    assert learner.next() == [(NONSENSE, [])]
    assert learner.rest() == [(KUBERNETES, [])]
    assert stored() == [("api-design", "code-review"), (), ()]


@pytest.mark.parametrize("end", [SkillRouter.end_turn, lambda router, turn: router.record_outcome(turn, True)])
def test_the_program_can_end_a_turn(learner, end):
    router = SkillRouter(learner)
    turn = router.smart_route(REVIEW)["routing_id"]
    SkillRouter(learner).load_skill("code-review", turn)  # as a server's next request would
    end(router, turn)
    end(router, turn)
    assert (learner.next(), learner.rest()) == ([(REVIEW, ["code-review"])], [])


@pytest.mark.parametrize("names_turn", [False, True])
def test_a_teams_words_are_learned(learner, names_turn):
    router = SkillRouter(learner)
    assert router.smart_route("zap the gizmo")["skills"] == []
    for _ in range(20):
        turn = router.smart_route("zap the gizmo")["routing_id"]
        router.load_skill("code-review", turn if names_turn else None)
    learner.next(19)
    assert [hit["name"] for hit in router.smart_route("zap the gizmo")["skills"]] == ["code-review"]


def test_turns_that_one_thread_interleaves_keep_their_own_loads(learner):
    router = SkillRouter(learner)
    first = router.smart_route(REVIEW)["routing_id"]
    second = router.smart_route(REVIEW)["routing_id"]
    router.load_skill("api-design", second)
    third = router.smart_route("thanks", [REVIEW])["routing_id"]  # either may have gone on
    router.load_skill("code-review", first)
    router.load_skill("code-review", second)
    router.end_turn(third)
    expected = [(REVIEW, ["api-design", "code-review"]), (REVIEW, ["code-review"]), ("thanks", [])]
    assert sorted(learner.rest()) == expected


def test_a_chat_that_goes_on_does_not_end_another_with_the_same_words(learner):
    router = SkillRouter(learner)
    router.end_turn(router.smart_route(REVIEW)["routing_id"])
    other = router.smart_route(REVIEW)["routing_id"]
    router.smart_route("thanks", [REVIEW])
    router.load_skill("code-review", other)
    assert sorted(learner.rest()) == [(REVIEW, []), (REVIEW, ["code-review"]), ("thanks", [])]


async def test_concurrent_tasks_do_not_mix(learner):
    async def chat(message, name):
        await router.asmart_route(message)
        await all_routed.wait()
        await router.use_skill(name)

    router = SkillRouter(learner)
    chats = {f"do job {name}": name for name in learner.visible}
    all_routed = asyncio.Barrier(len(chats))
    await asyncio.gather(*map(chat, chats, chats.values()))
    assert sorted(learner.rest()) == [(message, [name]) for message, name in chats.items()]


@pytest.mark.parametrize(("messages", "expected"), [([REVIEW], [(REVIEW, ["api-design"])]), ([REVIEW, NONSENSE], [])])
def test_a_load_from_another_thread_counts_only_if_its_turn_is_certain(learner, messages, expected):
    router = SkillRouter(learner)
    for message in messages:
        router.smart_route(message)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(router.load_skill, "api-design").result()
    assert learner.rest() == expected


def test_a_retry_and_a_preview_add_no_turn(learner):
    router = SkillRouter(learner)
    preview_route(router, query=KUBERNETES)
    router.smart_route(REVIEW, ["hello"])
    router.smart_route(REVIEW, ["hello"])
    router.load_skill("code-review")
    assert learner.rest() == [(REVIEW, ["code-review"])]


def test_an_injected_body_is_neither_a_load_nor_the_lack_of_one(learner):
    router = SkillRouter(learner, top_k=1)
    assert "## Skill: code-review" in router.smart_route(REVIEW, inject=True)["prompt"]
    router.smart_route("good morning", tools=[])
    assert learner.rest() == []
    router.smart_route(REVIEW, inject=True)
    router.load_skill("code-review")
    router.smart_route(NONSENSE, inject=True)
    assert learner.rest() == [(REVIEW, ["code-review"]), (NONSENSE, [])]


async def test_python_and_forked_skills_count_but_not_what_a_child_does(learner, add_skill):
    @agent(name="tides", description="Tell the tide.")
    class Tides:
        async def on_message(self, message):
            return "high"

    class Runner:
        def run(self, skill, arguments, profile, cwd):
            router.load_skill("api-design")
            router.smart_route(KUBERNETES)
            return router.load_skill("kubernetes-debugging")

    add_skill("audit", frontmatter="context: fork")
    router = SkillRouter(learner, runner=Runner())
    await router.asmart_route(NONSENSE)
    await router.use_skill("audit")
    await router.use_skill("tides")
    assert learner.rest() == [(NONSENSE, ["audit", "tides"])]
    assert stored() == [("audit", "tides")]


def test_each_tenants_service_gets_only_its_own_turns(learner, sample_skills, service, tmp_path):
    with Learner(sample_skills, cwd=tmp_path) as other:
        router = SkillRouter({"a": learner, "b": other, "c": service}.get)
        for tenant, message in zip("abc", [REVIEW, KUBERNETES, NONSENSE], strict=True):
            router.for_run(tenant).smart_route(message)
        assert (learner.rest(), other.rest()) == ([(REVIEW, [])], [(KUBERNETES, [])])


def test_an_idle_turn_ends_by_itself(learner, monkeypatch):
    monkeypatch.setattr(observer, "IDLE_S", 0.05)
    SkillRouter(learner).smart_route(REVIEW)
    assert learner.next() == [(REVIEW, [])]


def test_a_turn_that_must_make_room_is_not_said_to_have_loaded_nothing(learner, monkeypatch):
    monkeypatch.setattr(observer, "MAX_KEPT_TURNS", 1)
    router = SkillRouter(learner)
    router.smart_route(REVIEW)
    router.smart_route(NONSENSE)
    assert learner.rest() == [(NONSENSE, [])]


def route_once(skills):
    router = SkillRouter(SkillsService(skills, embedder=None, learn=True))
    router.smart_route(REVIEW)
    router.load_skill("code-review")


def test_an_exit_ends_the_last_turn(sample_skills, pytestconfig):
    code = f"import sys; sys.path.append({str(pytestconfig.rootpath)!r}); from {__name__} import route_once"
    command = [sys.executable, "-c", f"{code}; route_once(sys.argv[1])", sample_skills]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    assert stored() == [("code-review",)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_ends_its_own_turns_and_not_its_parents(learner, sample_skills):
    SkillRouter(learner).smart_route(NONSENSE)
    worker = multiprocessing.get_context("fork").Process(target=route_once, args=[sample_skills])
    worker.start()
    worker.join()
    assert stored() == [("code-review",)]


def test_no_call_waits_for_observe(learner, monkeypatch):
    def observe(message, loaded):
        began.set()
        assert may_finish.wait(30)

    began = threading.Event()
    may_finish = threading.Event()
    monkeypatch.setattr(learner, "observe", observe)
    router = SkillRouter(learner)
    router.end_turn(router.smart_route(REVIEW)["routing_id"])
    assert began.wait(30)
    turn = router.smart_route(KUBERNETES)["routing_id"]
    assert router.load_skill("code-review").startswith("## Skill: ")
    router.end_turn(turn)
    may_finish.set()


def test_a_state_folder_that_cannot_be_used_is_logged_once(learner, own_home, caplog):
    turns_folder().parent.parent.mkdir(exist_ok=True)
    turns_folder().parent.write_text("in the way")
    router = SkillRouter(learner)
    for _ in range(3):
        assert router.smart_route(REVIEW)["skills"]
        assert learner.rest() == []
    assert caplog.text.count("turns are not being remembered: cannot use") == 1


@pytest.mark.parametrize("learns", [False, True])
def test_nothing_is_kept_unless_both_the_service_and_the_router_learn(service, learner, learns):
    router = SkillRouter(learner, observe=False) if learns else SkillRouter(service)
    turn = router.smart_route(REVIEW)["routing_id"]
    assert turn not in observer._observer.get()._by_key
    router.load_skill("code-review")
    router.end_turn(turn)
    assert learner.rest() == [] and not turns_folder().exists()
