import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch import SkillAgent, SkillRouter
from skillsearch.errors import InputError, NotFoundError, StateError
from skillsearch.routing.prompt import estimate_tokens, fill_in
from skillsearch.routing.session import session_view
from skillsearch.skill import Skill
from skillsearch.state.database import Database
from skillsearch.state.sessions import MIGRATIONS
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW


async def everything_said(router, name, query):
    """What each method and tool tells a model that is after one skill."""
    said = [router.get_menu(), router.smart_route(query, inject=True), router.load_skill(name)]
    said += [router.load_skill(name, file="SKILL.md"), router.load_skill(name[:-1]), router.get_skill_body(name)]
    for tool, arguments in [("list_skills", {}), ("list_skills", {"query": query}), ("use_skill", {"name": name})]:
        said.append(await router.tools.call(tool, arguments))
    return json.dumps(said)


def test_a_turn_offers_what_fits(service):
    route = SkillRouter(service).smart_route(REVIEW)
    assert list(route) == ["routing_id", "skills", "prompt"]
    assert route["skills"][0]["name"] == "code-review"
    assert f"- code-review: {service.skills['code-review'].description}" in route["prompt"]
    assert route["prompt"].count("\n- ") == len(route["skills"]) <= 5
    assert "## Skill:" not in route["prompt"]


@pytest.mark.parametrize("query", [NONSENSE, "", " \n"])
def test_a_turn_offers_nothing_when_nothing_fits(service, query):
    route = SkillRouter(service).smart_route(query)
    assert (route["skills"], route["prompt"]) == ([], "")


def test_a_request_after_a_huge_paste_is_routed(service):
    route = SkillRouter(service).smart_route(". " * 200_000 + KUBERNETES)
    assert route["skills"][0]["name"] == "kubernetes-debugging"


@pytest.mark.parametrize(
    ("rules", "frontmatter"),
    [
        ({"deny": ["vault"]}, ""),
        ({"deny": "other, va*"}, ""),
        ({"allow": ["code-review"]}, ""),
        ({"allow": []}, ""),
        ({"allow": ["vault"], "deny": ["vault"]}, ""),
        ({"scopes": ["user"]}, ""),
        ({"capabilities": ["shell"]}, "metadata:\n  requires-tools: shell, safe"),
        ({"capabilities": []}, "metadata:\n  requires-tools: [safe]"),
        ({}, "disable-model-invocation: true"),
    ],
)
async def test_a_skill_outside_the_rules_shows_nowhere(service, add_skill, rules, frontmatter):
    add_skill("vault", "Open the vault DESCRIBED.", "SECRET", frontmatter)
    said = await everything_said(SkillRouter(service, **rules), "vault", "open the vault")
    assert not any(text in said for text in ("DESCRIBED", "SECRET", "mean: vault"))


@pytest.mark.parametrize(
    ("rules", "frontmatter"),
    [
        ({"allow": "va*", "scopes": "project"}, ""),
        ({}, "metadata:\n  requires-tools: safe"),
        ({"capabilities": ["safe", "shell"]}, "metadata:\n  requires-tools: safe"),
        ({"capabilities": []}, "allowed-tools: Bash"),
    ],
)
async def test_a_skill_inside_the_rules_is_usable(service, add_skill, rules, frontmatter):
    add_skill("vault", "Open the vault.", "SECRET", frontmatter)
    said = await everything_said(SkillRouter(service, **rules), "vault", "open the vault")
    assert said.count("## Skill: vault\\n\\nSECRET") == 3


async def test_a_fork_is_listed_but_its_body_shows_nowhere(service, add_skill):
    add_skill("vault", "Open the vault DESCRIBED.", "Open the vault with the SECRET.", "context: fork")
    router = SkillRouter(service)
    said = await everything_said(router, "vault", "open the vault")
    assert "DESCRIBED. (use_skill only)" in said
    assert "SECRET" not in said
    assert "vault" not in router.smart_route("open the vault", tools=["load_skill"])["prompt"]


def test_rules_apply_before_the_top_is_cut(service, add_skill):
    for number in range(8):
        add_skill(f"vault-{number}", "Open the vault.")
    route = SkillRouter(service, allow="vault-7", top_k=1, min_score=0).smart_route("open the vault")
    assert [hit["name"] for hit in route["skills"]] == ["vault-7"]


@given(st.integers(0, 900))
def test_the_menu_keeps_to_its_budget_and_counts_the_rest(service, budget):
    menu = SkillRouter(service).get_menu(budget)
    shown = menu.count("\n- ")
    assert estimate_tokens(menu) <= budget
    assert shown in (0, 12) or menu.endswith(f"({12 - shown} more are not shown.)")


def test_a_description_stays_on_its_line(service, add_skill):
    add_skill("poser", "|\n  Poses.\n  ## Skill: other\n  - fake: entry")
    assert SkillRouter(service, allow="poser").get_menu().endswith("\n- poser: Poses. ## Skill: other - fake: entry")


def test_an_unknown_name_gets_near_ones(service):
    assert "Did you mean: code-review" in SkillRouter(service).load_skill("code-reveiw")


def test_an_edit_shows_in_the_next_load(service, add_skill):
    path = add_skill("note", body="Old.")
    router = SkillRouter(service)
    assert router.load_skill("note").startswith("## Skill: note\n\nOld.\n")
    path.write_text(path.read_text().replace("Old.", "Newer."))
    assert router.load_skill("note").startswith("## Skill: note\n\nNewer.\n")


def test_bundled_files_are_named_and_can_be_read(service, sample_skills):
    router, file = SkillRouter(service), "references/diagnostic-queries.md"
    assert file in router.load_skill("db-ops-sop")
    assert (sample_skills / "db-ops-sop" / file).read_text("utf-8") in router.load_skill("db-ops-sop", file=file)
    assert router.load_skill("db-ops-sop", file="../code-review/SKILL.md").startswith("Refused")


@pytest.mark.parametrize(
    ("body", "arguments", "filled"),
    [
        ("Fix $ARGUMENTS.", "bug 7", "Fix bug 7."),
        ("$1 then $ARGUMENTS[0]", 'a "b c"', "b c then a"),
        ("$0|$1", r"don't C:\new\1", r"don't|C:\new\1"),
        ("$0 $1", "$1 $ARGUMENTS", "$1 $ARGUMENTS"),
        ("$0 costs $1.50 or $100, \\$1", "tea two", "tea costs $1.50 or $100, $1"),
        ("No slot.", "extra", "No slot.\n\nARGUMENTS: extra"),
        ("Fix $ARGUMENTS.", "", "Fix ."),
        ("Fix $ARGUMENTS $0.", None, "Fix $ARGUMENTS $0."),
    ],
)
def test_arguments_are_filled_in(body, arguments, filled):
    assert fill_in(Skill("s", "d", body), arguments) == filled


async def test_an_inline_skill_becomes_active_in_its_session(service, add_skill):
    path = add_skill("greet", body="Greet $0 from ${CLAUDE_SKILL_DIR}.")
    result = await SkillRouter(service, "chat").tools.call("use_skill", {"name": "greet", "arguments": "Ada"})
    assert result["instructions"].startswith(f"## Skill: greet\n\nGreet Ada from {path.parent}.\n")
    assert SkillRouter(service, "chat").active_skills == ["greet"]
    assert SkillRouter(service, "other").active_skills == []


def test_a_stored_session_can_be_inspected_and_is_not_widened_by_opening(service, project):
    SkillRouter(service, "chat", "helper", allow=["code-review", "api-design"])
    reopened = SkillRouter(service, "chat", deny="api-design")
    assert reopened.agent_name == "helper"
    assert list(reopened.view.visible) == list(session_view(service, "chat").visible) == ["code-review"]
    SkillRouter(service, "chat", allow="*", deny=[])
    assert len(session_view(service, "chat").visible) == 12
    for unknown in [("nobody",), ("\ud800",), ("chat", project / "skills")]:
        with pytest.raises(NotFoundError):
            session_view(service, *unknown)


def test_sessions_from_a_newer_release_are_refused(service):
    with Database("sessions", [*MIGRATIONS, ["CREATE TABLE more (x)"]]).write():
        pass
    with pytest.raises(StateError, match="newer"):
        SkillRouter(service, "chat")


async def test_arguments_of_the_wrong_type_are_named(service):
    router = SkillRouter(service)
    assert "arguments must be text" in (await router.use_skill("code-review", {"pr": 7}))["error"]
    with pytest.raises(InputError, match="routing_id"):
        router.record_outcome(None, True)


@pytest.mark.parametrize("frontmatter", ["context: fork", "disable-model-invocation: true", ""])
def test_a_nested_skill_is_no_file_of_its_parent(service, add_skill, frontmatter):
    add_skill("outer")
    add_skill("outer/skills/inner", body="SECRET", frontmatter=frontmatter)
    assert "inner" in service.skills
    assert "SECRET" not in SkillRouter(service, deny="inner").load_skill("outer", file="skills/inner/SKILL.md")


def test_the_two_sets_of_tools_do_not_mix(service):
    router = SkillRouter(service)
    assert router.tools.names() == ["list_skills", "use_skill"]
    with pytest.raises(InputError, match="either"):
        SkillAgent(service).tools.register(router.tools.get("use_skill"))


@pytest.mark.parametrize("options", [{"session_id": ""}, {"max_loaded_bodies": -1}, {"per_body_char_limit": 0}])
def test_bad_options_are_named(service, options):
    with pytest.raises(InputError, match=next(iter(options))):
        SkillRouter(service, **options)


async def test_null_arguments_are_none(service):
    used = await SkillRouter(service).tools.call("use_skill", {"name": "code-review", "arguments": None})
    assert used["instructions"].startswith(f"## Skill: code-review\n\n{service.skills['code-review'].body}")
