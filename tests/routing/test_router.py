import json

import pytest

from skillsearch import SkillAgent, SkillCatalog, SkillRouter
from skillsearch.errors import InputError
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW, tools_named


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


def test_an_unknown_name_gets_near_ones(service):
    assert "Did you mean: code-review" in SkillRouter(service).load_skill("code-reveiw")


def test_an_edit_shows_in_the_next_load(service, add_skill):
    path = add_skill("note", body="Old.")
    router = SkillRouter(service)
    assert router.load_skill("note").startswith("## Skill: note\n\nOld.\n")
    path.write_text(path.read_text().replace("Old.", "Newer."))
    assert router.load_skill("note").startswith("## Skill: note\n\nNewer.\n")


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


async def test_what_the_model_has_is_not_sent_again(service):
    router = SkillRouter(service, top_k=1)
    menu = router.smart_route(REVIEW)["prompt"]
    used = json.dumps(await router.use_skill("code-review"))
    for context in (menu, router.load_skill("code-review"), used):
        route = router.smart_route(REVIEW, context=[context])
        assert (route["skills"][0]["name"], route["prompt"]) == ("code-review", "")
    assert router.smart_route(REVIEW, context=[menu], inject=True)["prompt"].startswith("## Skill: code-review\n")
    assert router.smart_route(REVIEW, context=[used], inject=True)["prompt"] == ""
    assert router.smart_route(REVIEW, context=["jobs:\n- code-review: daily"])["prompt"] == menu


@pytest.mark.parametrize("history", ["one message", "", b"", [{"role": "user"}], [None], {"role": "user"}, {"a"}, 7, 0])
async def test_a_history_that_is_no_list_of_texts_is_named(service, history):
    router = SkillRouter(service)
    for route in (router.smart_route, service.offer):
        with pytest.raises(InputError, match="history"):
            route(REVIEW, history)
    with pytest.raises(InputError, match="history"):
        await router.asmart_route(REVIEW, history)


def test_a_history_may_be_none(service):
    assert service.offer(REVIEW, None) == service.offer(REVIEW)
    assert SkillRouter(service).smart_route(REVIEW, None)["skills"] == service.offer(REVIEW)["results"]


@pytest.mark.parametrize("file", [None, "notes.txt"])
@pytest.mark.parametrize("offset", [5, 6, 10**20])
async def test_an_offset_past_the_end_gets_one_answer_everywhere(service, add_skill, file, offset):
    add_skill("short", body="12345").with_name("notes.txt").write_text("12345")
    router = SkillRouter(service)
    arguments = {"name": "short", "file": file, "offset": offset}
    message = f"the offset must be from 0 to 4, not {offset}"
    with pytest.raises(InputError, match=message):
        service.skill_get(**arguments)
    assert message in SkillAgent(service).tools.call_sync("skill_get", arguments)["error"]
    assert message in (await router.use_skill(**arguments))["error"]
    assert message in router.load_skill(**arguments)
    assert service.skill_get("short", file, offset=4)["body"] == "5"


def test_an_empty_file_can_be_read(service, add_skill):
    add_skill("short").with_name("empty.txt").touch()
    assert service.skill_get("short", "empty.txt")["body"] == ""


def test_a_model_is_told_only_of_the_tools_that_it_has(service, add_skill):
    add_skill("tides", "Print the tide table.", "A line.\n" * 5000).with_name("notes.txt").touch()
    add_skill("tide-audit", "Print the tide table, audited.", frontmatter="context: fork")
    router = SkillRouter(service)
    menus = [router.get_menu(), router.smart_route("print the tide table", inject=True)["prompt"]]
    assert [tools_named(menu) for menu in menus] == [{"use_skill"}] * 2
    assert tools_named(router.get_menu(tools=["load_skill"])) == {"load_skill"}
    with pytest.raises(InputError, match="tools must be a list"):
        router.get_menu(tools="load_skill")
    agents = [SkillAgent(service), SkillAgent(service, catalog=SkillCatalog())]
    for tools in (router.tools, *(agent.tools for agent in agents)):
        calls = [{}, {"query": "tide table"}, *({"name": name} for name in ("tides", "tide-audit", "tids"))]
        said = [tools.call_sync(name, arguments) for name in tools.names() for arguments in calls]
        assert tools_named(json.dumps([tools.to_anthropic(), said])) <= set(tools.names())


async def test_async_forms_respect_a_subclass(service):
    class Own(SkillRouter):
        def smart_route(self, query):
            return super().smart_route(REVIEW)

        def load_skill(self, name):
            return "own"

    router = Own(service)
    assert ((await router.asmart_route(NONSENSE))["skills"] != [], await router.aload_skill("any")) == (True, "own")


def test_a_folder_in_place_of_the_service_names_the_fix():
    with pytest.raises(InputError, match=r"SkillsService\(folder\)"):
        SkillRouter("skills")
