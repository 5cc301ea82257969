import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillsearch import SkillRouter
from skillsearch.routing import turns
from skillsearch.skill import Reading, Scan, Skill
from tests.routing.fixtures import REVIEW

NAMES = ["api-design", "code-review", "git-recovery", "release-notes"]


def loads(router, names, **options):
    return [router.load_skill(name, **options).startswith(f"## Skill: {name}\n") for name in names]


def test_three_bodies_a_turn_and_loading_again_is_free(service):
    router = SkillRouter(service)
    router.smart_route(REVIEW)
    assert loads(router, ["unknown", *NAMES, NAMES[0]]) == [False, True, True, True, False, True]
    assert "max_loaded_bodies" in router.load_skill(NAMES[3])
    assert router.get_skill_body(NAMES[3], 10) == service.skills[NAMES[3]].body[:10]
    router.smart_route(REVIEW)
    assert loads(router, NAMES[3:]) == [True]


def test_the_token_budget(service, add_skill):
    for name, size in [("big", 8000), ("bigger", 8100), ("small", 100)]:
        add_skill(name, body="x" * size)
    router = SkillRouter(service, body_token_budget=3000)
    assert loads(router, ["big", "bigger", "small", "big", "big"]) == [True, False, True, True, True]
    assert "body_token_budget" in router.load_skill("bigger")


class SlowProvider:
    """It is its own clock, which each read moves on by `delay`."""

    key = "slow"
    now = 0
    delay = 0

    def perf_counter(self):
        return self.now

    def scan(self):
        return Scan({"slow": "1"})

    def read(self, location, unless=None):
        self.now += self.delay
        return None if unless else Reading(Skill("slow", "Slow.", "Wait."), "1")

    def change_token(self):
        return 1


def test_the_deadline_counts_loading_and_not_the_model_s_time(service, monkeypatch):
    provider = SlowProvider()
    service.add_provider(provider)
    monkeypatch.setattr(turns, "time", provider)
    router = SkillRouter(service, body_load_deadline_s=3)
    router.smart_route(REVIEW)
    provider.now += 4
    provider.delay = 4
    assert loads(router, ["slow", NAMES[0], "slow"]) == [True, False, True]
    assert "body_load_deadline_s" in router.load_skill(NAMES[0])


def test_turns_in_threads_keep_their_own_budgets(service):
    router = SkillRouter(service)
    together = threading.Barrier(4)

    def turn(shift):
        router.smart_route(REVIEW)
        together.wait()
        return loads(router, NAMES[shift:] + NAMES[:shift])

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(turn, range(4))) == [[True, True, True, False]] * 4


async def test_turns_in_tasks_keep_their_own_budgets(service):
    router = SkillRouter(service, max_loaded_bodies=1)
    together = asyncio.Barrier(2)

    async def turn(names):
        await router.asmart_route(REVIEW)
        await together.wait()
        return [(await router.aload_skill(name)).startswith("## Skill") for name in names]

    assert await asyncio.gather(turn(NAMES[:2]), turn(NAMES[2:])) == [[True, False]] * 2


def test_a_routing_id_names_the_turn_and_parallel_loads_share_it(service):
    router = SkillRouter(service, max_loaded_bodies=2)
    first, second = (router.smart_route(REVIEW)["routing_id"] for _ in range(2))
    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(lambda name: loads(router, [name], routing_id=first)[0], NAMES)) == 2
    assert loads(router, NAMES, routing_id=second) == [True, True, False, False]


def test_injected_bodies_spend_the_same_budget(service):
    router = SkillRouter(service, max_loaded_bodies=2, min_score=0)
    route = router.smart_route("review the api design, release notes and pull request", inject=True)
    assert len(route["skills"]) > route["prompt"].count("## Skill: ") == 2
    assert loads(router, [route["skills"][2]["name"], route["skills"][0]["name"]]) == [False, True]


@pytest.mark.parametrize(("routed", "refused"), [(True, 1), (False, 0)])
async def test_use_skill_obeys_a_turn_s_budget_and_works_without_turns(service, routed, refused):
    router = SkillRouter(service)
    if routed:
        router.smart_route(REVIEW)
    assert sum(["error" in await router.use_skill(name) for name in NAMES]) == refused
