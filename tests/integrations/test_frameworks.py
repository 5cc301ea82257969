import asyncio
from functools import partial

import pytest

from skillsearch import SkillRouter
from skillsearch.state.usage import UsageLog
from tests.integrations import scripted
from tests.integrations.scripted import STABLE, Script
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW, logged

BUILDERS = {
    "openai-agents": scripted.openai_agents_chat,
    "openai-agents-streamed": partial(scripted.openai_agents_chat, streamed=True),
    "pydantic-ai": scripted.pydantic_ai_chat,
    "pydantic-ai-streamed": partial(scripted.pydantic_ai_chat, streamed=True),
    "langchain-streamed": partial(scripted.langchain_chat, streamed=True),
    "langchain": scripted.langchain_chat,
    "langchain-sync": partial(scripted.langchain_chat, sync=True),
    "llamaindex": scripted.llamaindex_chat,
    "llamaindex-workflow": partial(scripted.llamaindex_chat, workflow=True),
    "llamaindex-streamed": partial(scripted.llamaindex_chat, streamed=True),
    "anthropic-streamed": partial(scripted.anthropic_chat, streamed=True),
    "anthropic-sync-streamed": partial(scripted.anthropic_chat, sync=True, streamed=True),
    "anthropic": scripted.anthropic_chat,
    "anthropic-sync": partial(scripted.anthropic_chat, sync=True),
    "anthropic-own-loop": partial(scripted.anthropic_chat, own_loop=True),
}
pytestmark = [pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS), scripted.LLAMAINDEX_WARNINGS]


def loaded(request):
    return [result.startswith("## Skill: ") for result in request.results]


async def test_the_menu_reaches_the_model_and_the_body_comes_back(build, service):
    script, router = Script({REVIEW: ["code-review"]}), SkillRouter(service, top_k=1)
    with router.track() as turns:
        assert await build(script, router=router)(REVIEW) == "done"
    first, second = script.requests[REVIEW]
    assert first.system.startswith(f"{STABLE}\n\n## Available skills\nIf one fits the request, call load_skill with")
    assert first.system.endswith(f"- code-review: {service.skills['code-review'].description}")
    assert second.system == first.system
    assert {name: list(schema["properties"]) for name, schema in first.tools.items()} == {
        "load_skill": ["name", "file", "offset"]
    }
    assert second.results[0].startswith(f"## Skill: code-review\n\n{service.skills['code-review'].body}")
    assert logged("offered") == logged("loaded") == [(*turns, "code-review")]
    router.record_outcome(turns[0], True)
    assert UsageLog().stats()["skills"][0]["success_rate"] == 1


async def test_each_turn_has_its_own_menu_and_budget(build, service):
    script = Script({REVIEW: ["code-review", "api-design", "code-review"], KUBERNETES: ["kubernetes-debugging"]})
    await build(script, service=service, top_k=1, max_loaded_bodies=1)(REVIEW, KUBERNETES, KUBERNETES, NONSENSE)
    assert loaded(script.requests[REVIEW][-1]) == [True, False, True]
    last = script.requests[KUBERNETES][-1]
    assert (loaded(last), "kubernetes-debugging" in last.system, "code-review" in last.system) == ([True], True, False)
    assert script.requests[NONSENSE][0].system == STABLE
    assert (len(logged("routed")), len(logged("loaded"))) == (4, 3)


async def test_concurrent_runs_stay_apart_even_with_the_same_words(build, service):
    script = Script({REVIEW: ["code-review", "api-design"], KUBERNETES: ["kubernetes-debugging", "api-design"]})
    chat = build(script, service=service, top_k=1, max_loaded_bodies=1)
    await asyncio.gather(*map(chat, [REVIEW, KUBERNETES] * 2))
    assert sorted(logged("offered")) == sorted(logged("loaded"))
    assert len(logged("loaded")) == 4
    assert all("code-review" not in request.system for request in script.requests[KUBERNETES])


async def test_an_injected_body_spends_the_budget(build, service):
    script = Script({REVIEW: ["api-design"]})
    await build(script, service=service, inject_skill_body=True, max_loaded_bodies=1)(REVIEW)
    last = script.requests[REVIEW][-1]
    assert (last.system.count("## Skill: "), loaded(last)) == (1, [False])
    assert service.skills["code-review"].body in last.system


@pytest.mark.parametrize("by_variable", [False, True])
async def test_the_tool_can_be_turned_off(build, service, monkeypatch, by_variable):
    monkeypatch.setenv("SKILLSEARCH_LOAD_SKILL_TOOL", "0" if by_variable else "1")
    await build(script := Script(), service=service, enable_skill_loader=by_variable)(REVIEW)
    [request] = script.requests[REVIEW]
    assert (request.tools, "code-review" in request.system, "load_skill" in request.system) == ({}, True, False)


async def test_a_bad_call_gets_an_answer(build, service):
    script = Script({REVIEW: [{"skill": "code-review"}, "code-reveiw"]})
    assert await build(script, service=service)(REVIEW) == "done"
    misnamed, misspelled = script.requests[REVIEW][-1].results
    assert "load_skill takes: name" in misnamed
    assert "Did you mean: code-review" in misspelled


async def test_a_routing_fault_leaves_the_agent_running(build, project, caplog):
    script = Script({REVIEW: ["code-review"]})
    assert await build(script, skill_dirs=[project / "missing"])(REVIEW) == "done"
    last = script.requests[REVIEW][-1]
    assert (last.system, loaded(last)) == (STABLE, [False])
    assert caplog.text.count("routing failed") == 1


async def test_a_run_whose_routing_failed_still_has_its_own_budget(build, service):
    class Faulty(SkillRouter):
        def _route(self, *arguments):
            raise RuntimeError

    script = Script({REVIEW: ["code-review"], KUBERNETES: ["kubernetes-debugging"]})
    await asyncio.gather(*map(build(script, router=Faulty(service, max_loaded_bodies=1)), [REVIEW, KUBERNETES]))
    assert [loaded(script.requests[query][-1]) for query in (REVIEW, KUBERNETES)] == [[True], [True]]
