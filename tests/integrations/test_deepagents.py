"""The LangChain middleware in deepagents: its subagents, its own skills and its summaries."""

import asyncio
import subprocess
import sys
from itertools import pairwise

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend, StateBackend
from deepagents.middleware import SkillsMiddleware, SummarizationMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from skillsearch.integrations.langchain import install
from tests.integrations.scripted import STABLE, Script, call_id, langchain_model
from tests.integrations.test_langchain import (
    PROBES,
    REFUND,
    Tenant,
    Working,
    assert_sees_only,
    drop_marks,
    extends,
    listings,
    say,
    tenant_service,
    tenant_views,
)
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW, logged

DECLARED = {"name": "helper", "description": "Helps.", "system_prompt": "Help."}
OWN_HEADING = "## Skills System"


def task(description, subagent="general-purpose"):
    return ("task", {"description": description, "subagent_type": subagent})


def deep_agent(script, *middleware, **options):
    return create_deep_agent(langchain_model(script), system_prompt=STABLE, middleware=middleware, **options)


@pytest.fixture
def backend(project, add_skill, write_skill):
    """Its `/skills/` is a folder of the service's too, and its `/more/` is not."""
    add_skill("tides", "Print the tide table.")
    write_skill(project / "more", "knots", "Tie a bowline.", "Round the tree.")
    return FilesystemBackend(project, virtual_mode=True)


@pytest.mark.parametrize("subagent", ["general-purpose", "helper"])
def test_a_subagent_finds_and_loads_a_skill(service, subagent):
    search = ("skill_search", {"query": KUBERNETES})
    script = Script({NONSENSE: [task(REVIEW, subagent)], REVIEW: ["code-review", search]})
    say(deep_agent(script, install(service=service), subagents=[DECLARED]), NONSENSE)
    child = script.requests[REVIEW][-1]
    assert (child.hinted, listings(child)) == (["code-review"], 1)
    assert child.results[0].startswith("## Skill: code-review") and "- kubernetes-debugging: " in child.results[1]
    assert "middleware" not in DECLARED


@pytest.mark.filterwarnings("ignore:The feature `forked subagents`")
def test_a_fork_goes_on_with_its_parent_s_listing(service):
    script = Script({NONSENSE: ["api-design", task(REVIEW, "helper")]})
    say(deep_agent(script, install(service=service), subagents=[{**DECLARED, "mode": "fork"}]), NONSENSE)
    assert ([listings(request) for request in script.log], extends(*script.log[1:3])) == ([1] * 4, True)


def test_a_subagent_keeps_a_middleware_of_its_own(service):
    script = Script({NONSENSE: [task(REVIEW, "helper")]})
    declared = {**DECLARED, "middleware": [install(service=service, allow="code-*")]}
    say(deep_agent(script, install(service=service), subagents=[declared]), NONSENSE)
    assert ["api-design" in request.text for request in script.log] == [True, False, True]


async def test_subagents_get_their_tenant_s_view():
    script = Script({NONSENSE: [task(REFUND)], REFUND: PROBES})
    with tenant_service() as service:
        views = tenant_views(service)
        agent = deep_agent(script, install(view=lambda runtime: views[runtime.context.name]), context_schema=Tenant)
        await asyncio.gather(
            *(agent.ainvoke({"messages": [("user", NONSENSE)]}, context=Tenant(name)) for name in views)
        )
    texts = [request.text for request in script.requests[REFUND] if len(request.results) == len(PROBES)]
    acme, zeta = sorted(texts, key=lambda text: "zeta steps" in text)
    assert_sees_only("acme", acme)
    assert_sees_only("zeta", zeta)


def test_parallel_subagents_leave_their_parent_s_turn_alone(service):
    @wrap_model_call
    def delegate_both(request, handler):
        response = handler(request)
        if len(request.messages) != 3:
            return response
        calls = [{"name": "task", "args": task(query)[1], "id": call_id()} for query in (REVIEW, KUBERNETES)]
        return AIMessage("", tool_calls=calls)

    plans = {REVIEW: ["code-review", "api-design"], KUBERNETES: ["kubernetes-debugging"]}
    script = Script({**plans, NONSENSE: ["git-recovery", None, None, "api-design", "release-notes"]})
    ours = install(service=service, max_loaded_bodies=2)
    say(deep_agent(script, delegate_both, ours, checkpointer=InMemorySaver()), NONSENSE)
    parent = script.requests[NONSENSE]
    assert [result[:8] for result in parent[-1].results] == ["## Skill", "done", "done", "## Skill", "Refused "]
    assert all(extends(*pair) for pair in pairwise(parent))
    turns = [turn for turn, _ in logged("loaded")]
    assert sorted(map(turns.count, set(turns))) == [1, 2, 2]


@pytest.mark.parametrize("way", ["skills", "middleware", "before", "after"])
def test_beside_its_own_skills_there_is_one_listing_of_all(service, backend, way):
    sources = ["/skills/", "/more/"]
    own = SkillsMiddleware(backend=backend, sources=sources)
    ours = install(service=service)
    read = ("read_file", {"file_path": "/more/knots/SKILL.md"})
    script = Script({NONSENSE: [read, task(REVIEW)]})
    if way in ("before", "after"):
        middleware = [own, ours] if way == "before" else [ours, own]
        agent = create_agent(langchain_model(script), system_prompt=STABLE, middleware=middleware)
    elif way == "skills":
        agent = deep_agent(script, ours, backend=backend, skills=sources)
    else:
        agent = deep_agent(script, own, ours, backend=backend)
    say(agent, "thanks", say(agent, NONSENSE))
    for request in script.log:
        listing = request.text.partition("## Available skills")[2].partition("(Version ")[0]
        assert OWN_HEADING not in request.text
        assert (request.text.count("Print the tide table"), request.text.count("- knots: ")) == (1, 1)
        assert "- knots: Tie a bowline. (read_file /more/knots/SKILL.md" in listing
    assert extends(script.log[0], script.log[-1])
    if way in ("skills", "middleware"):
        assert "Round the tree." in script.log[1].results[0] and script.requests[REVIEW]


@pytest.mark.parametrize(("options", "listed"), [({"deny": "tides"}, True), ({"allow": []}, True), (None, False)])
async def test_a_skill_that_the_view_hides_is_not_listed_from_the_backend(service, backend, options, listed):
    script = Script()
    ours = install(service=service, **options) if options else install(view=lambda runtime: None)
    agent = deep_agent(script, ours, backend=backend, skills=["/skills/", "/more/"])
    await agent.ainvoke({"messages": [("user", NONSENSE)]})
    assert ("tides" in script.log[0].text, "- knots: " in script.log[0].menu) == (False, listed)


def test_a_deleted_skill_does_not_come_back_from_the_backend(service, backend, project):
    script = Script()
    agent = deep_agent(
        script, install(service=service), backend=backend, skills=["/skills/"], checkpointer=InMemorySaver()
    )
    say(agent, NONSENSE)
    (project / "skills/tides/SKILL.md").unlink()
    service.load()
    say(agent, "thanks")
    assert extends(*script.log) and "## Withdrawn skills" in script.log[1].menu


def test_without_our_listing_its_own_stays(service, backend):
    script = Script({NONSENSE: [task(REVIEW)]})
    for middleware in ([install(service=service, listing_token_budget=0)], []):
        say(deep_agent(script, *middleware, backend=backend, skills=["/skills/"]), NONSENSE)
    assert all(OWN_HEADING in request.system for request in script.log)
    assert ["load_skill" in request.tools for request in script.log] == [True] * 3 + [False] * 3


def test_the_listing_comes_back_after_its_summaries(service):
    model = FakeListChatModel(responses=["So far."])
    summaries = SummarizationMiddleware(model, backend=StateBackend(), trigger=("messages", 11), keep=("messages", 2))
    script = Working()
    agent = deep_agent(script, summaries, install(service=service), drop_marks, checkpointer=InMemorySaver())
    for message in (REVIEW, "thanks", KUBERNETES, REVIEW):
        say(agent, message)
    assert [listings(request) for request in script.log] == [1] * 16
    grown = [extends(*pair) for pair in pairwise(script.log) if len(pair[1].messages) > len(pair[0].messages)]
    assert all(grown) and len(grown) < 14
    assert script.log[12].hinted == ["code-review"]


def test_it_may_be_imported_after_install(sample_skills):
    program = f"""
import sys
from skillsearch import SkillsService
from skillsearch.integrations.langchain import install
ours = install(service=SkillsService({str(sample_skills)!r}, embedder=None))
assert "deepagents" not in sys.modules
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **settings):
        print("load_skill" in [tool.name for tool in tools])
        return self

call = {{"name": "task", "args": {task(REVIEW)[1]!r}, "id": "1"}}
model = Model(messages=iter([AIMessage("", tool_calls=[call]), "done", "done"]))
create_deep_agent(model, middleware=[ours]).invoke({{"messages": "hello"}})
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["True"] * 3
