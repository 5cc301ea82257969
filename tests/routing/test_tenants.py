"""One router for many tenants, and skills that a program passes in."""

import asyncio
from collections import Counter

import pytest

from skillsearch import Reading, Scan, Skill, SkillRouter, SkillsService
from skillsearch.errors import InputError
from tests.routing.fixtures import NONSENSE, REVIEW

REFUND = "give the customer a refund"
ROWS = [
    {"name": f"{tenant}-refunds", "description": f"Give a customer of {tenant} a refund.", "body": f"Ask {tenant}."}
    for tenant in ("acme", "zenith")
]


@pytest.fixture
def shared():
    with SkillsService(skills=ROWS, embedder=None) as service:
        yield service


def view_of(service, tenant):
    return service.view(filter=lambda skill: skill.name.startswith(tenant))


def test_a_program_s_skills_need_no_folder_and_read_none(project, write_skill):
    write_skill(project / ".claude/skills", "local")
    with SkillsService(skills=[ROWS[0], Skill(**ROWS[1])], embedder=None) as service:
        report = service.load()
        assert list(service.skills) == ["acme-refunds", "zenith-refunds"]
        assert not report.problems and not report.warnings
        assert service.skill_get("acme-refunds")["body"] == "Ask acme."


def test_one_call_replaces_them_and_a_bad_one_changes_nothing(shared):
    assert shared.skill_search(REFUND)["count"] == 2
    shared.replace_skills([ROWS[0] | {"body": "Ask nobody."}])
    assert shared.skill_get("acme-refunds")["body"] == "Ask nobody."
    assert list(shared.skills) == ["acme-refunds"]
    with pytest.raises(InputError, match="two of the skills are named 'acme-refunds'"):
        shared.replace_skills([ROWS[1], ROWS[0], ROWS[0]])
    assert list(shared.skills) == ["acme-refunds"]


@pytest.mark.parametrize(
    "skills",
    [
        "text",
        ROWS[0],
        7,
        ["text"],
        [{"name": "a"}],
        *(
            [ROWS[0] | change]
            for change in ({"id": 1}, {"name": ""}, {"body": None}, {"description": 7}, {"keywords": "a"})
        ),
    ],
)
def test_skills_that_cannot_be_used_are_refused(skills):
    with pytest.raises(InputError):
        SkillsService(skills=skills, embedder=None)


def test_two_services_keep_their_own_skills_through_a_restart():
    for _ in range(2):
        for row in ROWS:
            with SkillsService(skills=[row | {"name": "refunds"}], embedder=None) as service:
                assert service.skill_get("refunds")["body"] == row["body"]


def test_a_router_takes_a_view_and_its_rules_narrow_it(service):
    view = service.view(filter=lambda skill: "re" in skill.name)
    router = SkillRouter(view, deny="code-*")
    assert set(router.view.visible) == set(view.visible) - {"code-review"}
    assert "code-review" not in router.smart_route(REVIEW, listing=True)["prompt"]
    assert router.load_skill("kubernetes-debugging").startswith("Refused")


def test_a_view_of_hidden_skills_is_not_for_a_model(service):
    with pytest.raises(InputError, match="include_hidden"):
        SkillRouter(service.view(include_hidden=True))


@pytest.mark.parametrize("is_async", [False, True])
async def test_each_run_sees_its_own_view_alone(shared, is_async):
    async def look_up(tenant):
        return view_of(shared, tenant)

    router = SkillRouter(look_up if is_async else lambda tenant: view_of(shared, tenant))
    for tenant, other in (("acme", "zenith"), ("zenith", "acme")):
        for own in (await router.afor_run(tenant), await asyncio.to_thread(router.for_run, tenant)):
            texts = [
                own.smart_route(REFUND, listing=True)["prompt"],
                own.load_skill(f"{tenant}-refunds"),
                str(await own.tools.call("list_skills", {})),
            ]
            assert all(tenant in text and other not in text for text in texts)
            assert "there is no such skill" in own.load_skill(f"{other}-refunds")


def test_a_router_with_a_function_shows_nothing_without_a_run(shared):
    router = SkillRouter(lambda tenant: {"acme": shared}.get(tenant))
    with pytest.raises(InputError, match="for_run"):
        router.smart_route(REFUND)
    with pytest.raises(InputError, match="not NoneType"):
        router.for_run("nobody")


def test_a_turn_asks_a_provider_only_a_few_questions(project):
    questions = Counter()

    class Database:
        def scan(self):
            questions["scan"] += 1
            return Scan({f"skill-{number}": "1" for number in range(300)})

        def read(self, location, unless=None):
            questions["read"] += 1
            return None if unless == "1" else Reading(Skill(location, f"Sort {location}.", "Do it."), "1")

        def change_token(self):
            questions["change_token"] += 1
            return 1

    with SkillsService([], providers=[Database()], embedder=None) as service:
        router = SkillRouter(service)
        service.load()
        questions.clear()
        assert router.smart_route(NONSENSE, listing=True)["prompt"].count("\n- ") == 300
        assert questions.total() <= 4
