import subprocess
import sys

import pytest

from skillsearch import SkillRouter
from skillsearch.sdk import agent, get_registry, tool
from tests.routing.fixtures import NONSENSE, REVIEW


def define(name="almanac", work=None, **options):
    @agent(name, "Predict the tides.", **options)
    class Almanac:
        async def on_message(self, message):
            return await work(self, message) if work else f"high at {message}"

    return Almanac


async def test_a_class_is_searched_loaded_and_run_like_any_skill(service):
    router = SkillRouter(service)
    router.smart_route(REVIEW)
    cls = define(system_prompt="Ask which harbour.", version="2.1")
    definition = get_registry().get_agent("almanac")
    assert (definition.agent_class, definition.version, definition.max_iterations) == (cls, "2.1", 5)
    assert router.smart_route("predict the tides")["skills"][0]["name"] == "almanac"
    assert router.load_skill("almanac") == "## Skill: almanac\n\nAsk which harbour."
    assert (await router.use_skill("almanac", "noon"))["final_output"] == "high at noon"
    define(system_prompt="Ask which day.")
    assert router.get_skill_body("almanac") == "Ask which day."


@pytest.mark.parametrize(
    ("keyword", "query", "routed"),
    [
        ("ebb", f"{REVIEW} at the EBB.", True),
        ("ebb", "a pebble, ebbing", False),
        ("low water", "when is low\n water?", True),
        ("low water", "slow water", False),
        ("c++", "in c++, please", True),
        ("a.b", "axb", False),
        ("潮汐", "查询潮汐时间", True),
        ("ebb", "查询ebb时间", True),
        ("marée", "la mare\u0301e", True),
        (" ", "anything at all", False),
    ],
)
def test_a_trigger_keyword_routes_as_a_whole_word_or_phrase(service, keyword, query, routed):
    define(trigger_keywords=[keyword])
    names = [hit["name"] for hit in SkillRouter(service, min_score=1).smart_route(query)["skills"]]
    assert (names[:1] == ["almanac"]) == routed


def offered(router, message, history=()):
    return [hit["name"] for hit in router.smart_route(message, history)["skills"]]


@pytest.mark.parametrize("history", [[], [REVIEW], [REVIEW, "thanks"]])
@pytest.mark.parametrize(
    "message",
    [
        "high water",
        "thanks, and high water?",
        f"{REVIEW} before high water",
        "high water again?",
        "still no refund",
        "I haven't received my refund",
        "stop the refund",
        "stop suggesting code-review, I asked about high water",
        "why didn't you use almanac for high water?",
    ],
)
def test_a_trigger_comes_first_in_any_turn(service, message, history):
    define(trigger_keywords=["high water", "refund"])
    assert offered(SkillRouter(service), message, history)[0] == "almanac"


@pytest.mark.parametrize(
    "message",
    ["stop suggesting almanac", "don't use almanac", "high water, and the almanac skill is useless"],
)
def test_a_complaint_about_the_skill_is_no_trigger(service, message):
    define(trigger_keywords=["high water", "almanac"])
    assert "almanac" not in offered(SkillRouter(service), message)


@pytest.mark.parametrize("options", [{}, {"top_k": 1}, {"min_score": 0}, {"min_score": 1}])
def test_an_everyday_word_alone_is_no_trigger_while_another_skill_is_in_hand(service, options):
    define(trigger_keywords=["water"])
    router = SkillRouter(service, **options)
    assert "almanac" not in offered(router, "Water.", ["code-review"])
    assert "almanac" not in offered(router, "water", ["code-review", "thanks"])
    for history in ([], [NONSENSE], ["almanac"]):
        assert offered(router, "water", history)[0] == "almanac"


@pytest.mark.parametrize("options", [{"top_k": 1}, {"min_score": 1}])
@pytest.mark.parametrize("history", [[], [NONSENSE]])
def test_a_trigger_comes_before_a_skill_of_that_name(service, add_skill, options, history):
    add_skill("water")
    define(trigger_keywords=["water"])
    assert offered(SkillRouter(service, **options), "water", history)[0] == "almanac"


@pytest.mark.parametrize("rules", [{"deny": "almanac"}, {"scopes": "project"}, {"capabilities": ["shell"]}])
async def test_the_session_s_rules_beat_a_trigger(service, rules):
    define(tools=["calculator"], trigger_keywords=["ebb"])
    router = SkillRouter(service, **rules)
    assert router.smart_route("ebb")["skills"] == []
    assert "no such skill" in (await router.use_skill("almanac"))["error"]


async def test_a_folder_skill_wins_a_name_clash_whole(service):
    define("code-review", trigger_keywords=["ebb"])
    router = SkillRouter(service)
    assert router.smart_route("ebb")["skills"] == []
    assert (await router.use_skill("code-review"))["mode"] == "inline"


async def test_call_tool_enforces_the_list_and_the_cap_for_each_use(service):
    calls = []

    @tool()
    async def ping():
        calls.append(1)

    async def work(self, message):
        while True:
            await self.call_tool(message, {})

    define(work=work, tools=[ping], max_iterations=2)
    router = SkillRouter(service)
    assert "may not call 'calculator'" in (await router.use_skill("almanac", "calculator"))["error"]
    for uses in (1, 2):
        assert "limit of 2 tool calls" in (await router.use_skill("almanac", "ping"))["error"]
        assert len(calls) == 2 * uses


def test_one_process_s_skills_never_show_in_another_s(sample_skills):
    program = """if True:
        import sys
        from skillsearch import SkillRouter, SkillsService
        from skillsearch.sdk import agent
        for name in sys.argv[2:]:
            agent(name, "Predict the ebb.")(type("Skill", (), {"on_message": print}))
        router = SkillRouter(SkillsService(sys.argv[1], embedder=None))
        for _ in sys.stdin:
            router.view, router.service.load()
            print([hit["name"] for hit in router.smart_route("ebb")["skills"]], flush=True)
    """
    command = [sys.executable, "-c", program, sample_skills]
    with subprocess.Popen([*command, "first"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        for others in (["second"], []):
            print(file=first.stdin, flush=True)
            assert first.stdout.readline().strip() == "['first']"
            assert subprocess.check_output([*command, *others], input="\n", text=True).strip() == str(others)


async def test_a_method_is_a_tool_of_its_own_skill_alone(service):
    @agent("echo", "Repeats a message.", tools=["repeat"])
    class Echo:
        gap = "-"

        @tool("repeat", "Repeat a text.")
        async def again(self, text: str, times: int | None = None) -> str:
            return self.gap.join([text] * times)

        async def on_message(self, message):
            return (await self.call_tool("repeat", text=message, times=2.0))["result"]

    assert (await SkillRouter(service).use_skill("echo", "ho"))["final_output"] == "ho-ho"
    assert get_registry().get_tool("repeat") is None
