import subprocess
import sys

import pytest

from skillsearch import SkillAgent, SkillCatalog, SkillRouter, SkillsService, ToolSpec
from skillsearch.errors import InputError
from skillsearch.sdk import agent, tool
from skillsearch.tools.registry import object_schema
from tests.routing.fixtures import project, promote, service  # noqa: F401

pytestmark = pytest.mark.usefixtures("project")
KNOWLEDGE = ["skill_search", "skill_get", "skill_list"]


@pytest.fixture
def skills(request):
    return SkillAgent(request.getfixturevalue("service"))


async def test_the_default_service_and_the_real_model(tmp_path, write_skill, model_cache, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    write_skill(tmp_path / ".claude/skills", "sourdough", "Bake sourdough bread.")
    with SkillAgent() as skills:
        assert (await skills.awarmup(None)).mode == "hybrid"
        found = await skills.tools.call("skill_search", {"query": "bake sourdough"})
        assert (found["mode"], found["results"][0]["name"]) == ("hybrid", "sourdough")
        assert await skills.tools.call("calculator", {"expression": "sqrt(16)"}) == {"result": 4.0}


def test_which_tools_it_has(skills):
    assert skills.tools.names() == [*KNOWLEDGE, "calculator", "unit_convert", "get_current_time", "analyze_text"]
    assert SkillAgent(skills.service, code_skills=False).tools.names() == KNOWLEDGE
    reading = SkillAgent(skills.service, catalog=SkillCatalog()).tools
    assert "search_skills" in reading
    assert "install_skill" not in reading
    assert "install_skill" in SkillAgent(skills.service, catalog=SkillCatalog(), allow_install=True).tools
    with pytest.raises(InputError, match="catalog"):
        SkillAgent(skills.service, allow_install=True)


def test_without_python_skills_it_shares_the_plain_index_and_stores_nothing(skills, sample_skills, tmp_path, own_home):
    skills.warmup()
    assert skills.service.index_folder == SkillsService([tmp_path / "skills", sample_skills]).index_folder
    assert not (own_home / "state").exists()


async def test_what_is_decorated_later_is_found(skills):
    skills.warmup()

    @tool()
    def shout(text: str):
        return text.upper()

    @agent("tides", "Predict the tides.", system_prompt="Ask which harbour.")
    class Tides:
        async def on_message(self, message):
            return ""

    assert await skills.tools.call("shout", {"text": "a"}) == {"result": "A"}
    assert (await skills.tools.call("skill_search", {"query": "tides"}))["results"][0]["name"] == "tides"
    assert (await skills.tools.call("skill_get", {"name": "tides"}))["body"] == "Ask which harbour."


def define_tides_and_learn_reindex():
    @agent("tides", "Predict the tides.")
    class Tides:
        async def on_message(self, message):
            return ""

    promote()


@pytest.mark.parametrize(
    ("borrow", "listing"), [(SkillAgent, "skill_list"), (SkillRouter, "list_skills")], ids=["agent", "router"]
)
def test_a_borrowed_service_shows_what_it_showed_before(sample_skills, model_cache, borrow, listing):
    def shown():
        assert service.load().mode == "hybrid"
        seen = [list(service.skills), len(service.vectors())]
        for view in (service, earlier_view, service.view(include_hidden=True), service.view(session_id="chat")):
            seen += [list(view.visible), view.skill_list(), view.skill_get("tides"), view.skill_get("reindx")]
            for choose in (view.skill_search, view.offer):
                hits = choose("predict the tides and reindex", top_k=20, min_score=0)["results"]
                assert {hit["name"] for hit in hits}.isdisjoint({"tides", "reindex"})
        return seen

    with SkillsService(sample_skills, model_cache) as service:  # noqa: F811
        earlier_view = service.view(lambda skill: skill.name != "api-design")
        before = shown()
        tools = borrow(service).tools
        define_tides_and_learn_reindex()
        assert {item["name"] for item in tools.call_sync(listing)["items"]} == {*before[0], "tides", "reindex"}
        assert shown() == before


def test_a_service_that_it_made_shows_all_its_skills(sample_skills):
    define_tides_and_learn_reindex()
    with SkillAgent(sample_skills) as skills:
        skills.service.load(embed=False)
        assert {"tides", "reindex"} <= set(skills.service.visible)


async def test_its_router_lends_registered_tools_but_keeps_the_session_s_view(skills):
    skills.tools.register(ToolSpec("depth", "", object_schema({}), lambda: 12))

    @agent("sounder", "Measure depth.", tools=["depth", "skill_get"])
    class Sounder:
        async def on_message(self, message):
            depth = await self.call_tool("depth")
            denied = await self.call_tool("skill_get", name="code-review")
            return f"{depth['result']} {denied['found']}"

    assert (await skills.router(deny="code-review").use_skill("sounder"))["final_output"] == "12 False"


def test_building_it_imports_nothing_slow(sample_skills):
    program = (
        "import sys; from skillsearch import SkillAgent, SkillsService;"
        "SkillAgent(SkillsService(sys.argv[1])).tools.to_openai();"
        "print([name for name in ('jsonschema', 'onnxruntime', 'pydantic') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, sample_skills], text=True).strip() == "[]"


async def test_it_closes_only_the_service_that_it_made(sample_skills, model_cache, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    async with SkillAgent(str(sample_skills)) as owner:
        assert (await owner.awarmup(None)).skills == 12
        with SkillAgent(owner.service):
            pass
        assert owner.service.status()["skills"] == 12
    assert owner.service.status()["skills"] == 0


@pytest.mark.parametrize(("given", "advice"), [("skils", "does not exist"), (7, "SkillsService or folders")])
def test_a_wrong_first_argument_fails_at_once(given, advice):
    with pytest.raises(InputError, match=advice):
        SkillAgent(given)
