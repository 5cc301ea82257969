"""What only one framework has, and the runners."""

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, SystemMessage
from llama_index.core.agent.workflow import ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM

from skillsearch import SkillRouter
from skillsearch.errors import InputError
from skillsearch.integrations import anthropic, langchain, llamaindex, openai_agents
from skillsearch.integrations import pydantic_ai as for_pydantic_ai
from skillsearch.integrations._base import SEARCH_LINE
from skillsearch.integrations._conversation import text_of
from skillsearch.integrations.openai_agents import OpenAIAgentsRunner
from skillsearch.integrations.pydantic_ai import PydanticAIRunner
from tests.integrations.scripted import (
    LLAMAINDEX_WARNINGS,
    STABLE,
    Script,
    anthropic_client,
    openai_model,
    pydantic_model,
)
from tests.routing.fixtures import KUBERNETES, REVIEW, logged

pytestmark = LLAMAINDEX_WARNINGS
CACHED = {"type": "text", "text": STABLE, "cache_control": {"type": "ephemeral"}}


async def test_the_plain_install_with_the_real_model(sample_skills, model_cache, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    script = Script({REVIEW: ["code-review"]})
    agent = agents.Agent("test", instructions=lambda context, agent: context.context, model=openai_model(script))
    openai_agents.install(agent, skill_dirs=[sample_skills])
    parts = [{"type": "input_text", "text": REVIEW}, {"type": "input_image", "file_id": "picture", "detail": "low"}]
    await agents.Runner.run(agent, [{"role": "user", "content": parts}], context="Made for this run.")
    last = script.requests[REVIEW][-1]
    assert (last.system, "- code-review: " in last.menu) == (f"Made for this run.\n\n{SEARCH_LINE}", True)
    assert last.results[0].startswith("## Skill: code-review")


def test_a_second_install_is_refused(service):
    for module, agent in [
        (openai_agents, agents.Agent("test")),
        (for_pydantic_ai, pydantic_ai.Agent()),
        (llamaindex, ReActAgent(llm=MockFunctionCallingLLM())),
    ]:
        module.install(agent, service=service)
        with pytest.raises(InputError, match="install once"):
            module.install(agent, service=service)


async def test_pydantic_ai_routes_a_prompt_in_parts(service):
    agent = for_pydantic_ai.install(pydantic_ai.Agent(pydantic_model(script := Script())), service=service)
    await agent.run([REVIEW, pydantic_ai.BinaryContent(b"", media_type="image/png")])
    assert "code-review" in script.requests[REVIEW][0].menu


def test_langchain_keeps_cache_marks_and_explains_its_idiom(service):
    seen = []

    @wrap_model_call
    def model(request, handler):
        seen.append(request.system_message.content)
        return AIMessage("done")

    middleware = [langchain.install(service=service), model]
    agent = create_agent(FakeListChatModel(responses=[]), system_prompt=SystemMessage([CACHED]), middleware=middleware)
    agent.invoke({"messages": [("user", REVIEW)]})
    assert seen == [[CACHED, {"type": "text", "text": SEARCH_LINE}]]
    with pytest.raises(InputError, match="middleware="):
        langchain.install(agent, service=service)


@pytest.mark.parametrize("system_prompt", [None, STABLE])
async def test_a_llamaindex_react_agent(service, system_prompt):
    seen = []
    replies = ['Thought: read\nAction: load_skill\nAction Input: {"name": "code-review"}', "Thought: ok\nAnswer: done"]

    def respond(messages, **settings):
        seen.append("\n".join(message.content for message in messages))
        return ChatMessage(replies.pop(0), role="assistant")

    llm = MockFunctionCallingLLM(response_generator=respond, is_chat_model=True)
    agent = llamaindex.install(ReActAgent(llm=llm, system_prompt=system_prompt, streaming=False), service=service)
    assert str(await agent.run(user_msg=REVIEW)) == "done"
    assert seen[0].index(system_prompt or "load_skill") < seen[0].index("- code-review: ")
    assert "## Skill: code-review" in seen[1]
    assert "take_step" not in vars(ReActAgent(llm=llm))


def test_anthropic_keeps_cache_marks_retries_in_one_turn_and_leaves_the_client_alone(service):
    bodies, done = [], [{"type": "text", "text": "done"}]
    plain = anthropic_client(lambda body: 529 if bodies.append(body) or len(bodies) == 1 else done)
    request = {
        "model": "scripted",
        "max_tokens": 9,
        "system": [CACHED],
        "messages": [{"role": "user", "content": REVIEW}],
    }
    client = anthropic.install(plain, service=service)
    with client as entered:
        assert entered.answer(entered.messages.create(**request).content[0]) is None
        plain.messages.create(**request)
    assert client.is_closed()
    failed, retried, untouched = bodies
    assert (failed, untouched) == (retried, request)
    assert (retried["system"][0], "code-review" in retried["messages"][0]["content"][1]["text"]) == (CACHED, True)
    assert len(logged("routed")) == 1


def test_a_later_turn_of_an_anthropic_thread_gets_its_menu_in_the_message(service):
    bodies = []
    plain = anthropic_client(lambda body: bodies.append(body) or [{"type": "text", "text": "done"}])
    thread = anthropic.install(plain, service=service, top_k=1).beta.messages.thread(model="scripted", max_tokens=9)
    for query in (REVIEW, KUBERNETES):
        thread.send({"role": "user", "content": query})
    first, _, second = (text_of(message["content"]) for message in bodies[1]["messages"])
    assert (first.startswith(f"{REVIEW}\n<skills>"), "- code-review: " in first) == (True, True)
    assert (second.startswith(f"{KUBERNETES}\n<skills>"), "- kubernetes-debugging: " in second) == (True, True)
    assert thread.messages[-2]["content"] == KUBERNETES


def openai_child(script, instructions):
    return agents.Agent("child", instructions=instructions, model=openai_model(script))


def pydantic_child(script, instructions):
    return pydantic_ai.Agent(pydantic_model(script), instructions=instructions)


@pytest.mark.parametrize(("kind", "child"), [(OpenAIAgentsRunner, openai_child), (PydanticAIRunner, pydantic_child)])
@pytest.mark.parametrize(("profile", "expected"), [("reader", "Only read."), ("Explore", STABLE)])
async def test_a_runner_gives_the_body_to_the_profile_s_child(
    service, add_skill, project, kind, child, profile, expected
):
    add_skill("audit", body="Audit {{x}} for $0.", frontmatter=f"context: fork\nagent: {profile}")
    script = Script()
    runner = kind(child(script, STABLE), {"reader": child(script, "Only read.")})
    result = await SkillRouter(service, runner=runner).use_skill("audit", "May")
    assert (result["final_output"], result["snapshot"]["status"]) == ("done", "completed")
    [request] = script.requests[f"May\n\nWorking folder: {project}"]
    assert request.system == f"{expected}\n\nAudit {{{{x}}}} for May."


async def test_with_a_runner_the_model_can_fork_and_never_sees_the_body(service, add_skill):
    add_skill("audit", "Audit the ledger.", "SECRET", "context: fork")
    model = ScriptedModel([[function_call("use_skill", {"name": "audit"}, call_id="1")], [assistant_message("ok")]])
    runner = OpenAIAgentsRunner(openai_child(Script(), STABLE))
    agent = openai_agents.install(
        agents.Agent("test", model=model), service=service, runner=runner, inject_skill_body=True
    )
    await agents.Runner.run(agent, "audit the ledger")
    assert "- audit: " in model.first_call.input[-1]["content"]
    assert '"final_output": "done"' in model.last_call.input[-1]["output"]
    assert "SECRET" not in f"{model.last_call.system_instructions} {model.last_call.input}"
