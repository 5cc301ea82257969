import gc
import json
import weakref

import pytest

from skillsearch import SkillAgent, SkillRouter, SkillsService
from skillsearch.errors import InputError, NotFoundError, StateError
from skillsearch.routing.session import session_view
from skillsearch.state.database import Database
from skillsearch.state.sessions import MIGRATIONS
from tests.conftest import FIXTURES
from tests.routing.fixtures import REVIEW, promote


async def everything_said(router, name, query):
    """What each method and tool tells a model that is after one skill."""
    said = [router.get_menu(), router.smart_route(query, inject=True), router.load_skill(name)]
    said += [router.load_skill(name, file="SKILL.md"), router.load_skill(name[:-1]), router.get_skill_body(name)]
    for tool, arguments in [("list_skills", {}), ("list_skills", {"query": query}), ("use_skill", {"name": name})]:
        said.append(await router.tools.call(tool, arguments))
    return json.dumps(said)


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


def test_a_service_belongs_to_one_project(service, project):
    (project / "other").mkdir()
    tools = SkillAgent(service).tools
    promote("reindex")
    assert tools.call_sync("skill_get", {"name": "reindex"})["found"]
    for make in (SkillRouter, SkillAgent):
        with pytest.raises(InputError, match="a SkillsService of its own"):
            make(service, project_dir=project / "other")


def test_sibling_projects_share_only_what_their_repository_holds(project):
    for folder in (".git", "a", "b"):
        (project / folder).mkdir()

    def router(folder, **options):
        return SkillRouter(SkillsService(embedder=None, cwd=project / folder), "chat", **options)

    promote("only-a", project / "a")
    promote("common", project)
    assert list(router("a", project_dir="a").view.visible) == list(router("a").view.visible) == ["common", "only-a"]
    assert list(router("b", project_dir="b").view.visible) == ["common"]
    router("a", project_dir="a", deny="common")
    assert list(router("a").view.visible) == ["only-a"]
    assert list(router("b", project_dir="b").view.visible) == ["common"]


async def test_a_session_stored_for_the_repository_holds_in_its_folders(service, project):
    (project / ".git").mkdir()
    await SkillRouter(service, "chat", allow="code-review").use_skill("code-review")
    inner = SkillRouter(SkillsService(FIXTURES / "skills", embedder=None), "chat", project_dir=project / "skills")
    assert list(inner.view.visible) == inner.active_skills == ["code-review"]


def test_an_unreadable_state_folder_stops_only_a_stored_session(service, own_home):
    (own_home / "state").symlink_to("state")  # a loop, since permissions do not stop root
    assert SkillRouter(service).smart_route(REVIEW, inject=True)["skills"]
    with pytest.raises(StateError, match="SKILLSEARCH_STATE_DIR"):
        SkillRouter(service, "chat")  # its rules are unknown, so going on could widen it


def test_an_idle_router_keeps_no_old_index(service, add_skill):
    router = SkillRouter(service, "chat", deny="api-design")
    router.smart_route(REVIEW, inject=True)
    old = weakref.ref(service._index.current())
    add_skill("new")
    gc.collect()
    assert old() is None
