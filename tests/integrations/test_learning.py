"""Each framework's real loop on a learning service. `next` waits for turns that the integration itself has ended."""

import asyncio
from contextlib import suppress

import agents
import pydantic_ai
import pytest
from anthropic import beta_tool
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from llama_index.core.agent.workflow import AgentWorkflow

from skillsearch import SkillRouter
from skillsearch.integrations import anthropic as for_anthropic
from skillsearch.integrations import google_adk as for_adk
from skillsearch.integrations import langchain as for_langchain
from skillsearch.integrations import llamaindex as for_llamaindex
from skillsearch.integrations import openai_agents as for_openai
from skillsearch.integrations import pydantic_ai as for_pydantic
from skillsearch.state.turns import turns_folder
from tests.integrations import scripted, test_deepagents, test_llamaindex
from tests.integrations import test_google_adk as adk
from tests.integrations.scripted import STABLE, Script, recording_client
from tests.integrations.test_frameworks import each_framework, each_list_of_texts, each_way, talk
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW

pytestmark = [scripted.LLAMAINDEX_WARNINGS, adk.pytestmark]
BOTH = [(REVIEW, ["api-design", "code-review"])]
SETTINGS = {"model": "scripted", "max_tokens": 10}


async def assert_observed(learner, expected):
    assert sorted(await asyncio.to_thread(learner.next, len(expected))) == sorted(expected)
    assert learner.rest() == []


class Steps(Script):
    """Makes these calls in turn, whoever asks, and then answers. None is an answer, and an exception is raised."""

    def __init__(self, *steps):
        self.steps = iter(steps)

    def __call__(self, system, tools, messages):
        step = next(self.steps, None)
        if isinstance(step, Exception):
            raise step
        return ("load_skill", {"name": step}) if isinstance(step, str) else step


@each_way
async def test_each_turn_is_observed_once_with_all_its_loads(build, learner):
    script = Script({REVIEW: [("skill_search", {"query": KUBERNETES}), "code-review", "no-such-skill", "api-design"]})
    await talk(build(script, service=learner), NONSENSE, REVIEW, "thanks", "thanks")
    await assert_observed(learner, [(NONSENSE, []), *BOTH, ("thanks", []), ("thanks", [])])


@each_list_of_texts
async def test_concurrent_chats_do_not_mix(build, learner):
    plans = {REVIEW: ["api-design", "code-review"], KUBERNETES: ["kubernetes-debugging"], NONSENSE: []}
    chat = build(Script(plans), service=learner)
    await asyncio.gather(*(talk(chat, message, "thanks") for message in [*plans, *plans]))
    await assert_observed(learner, [*plans.items(), *[("thanks", [])] * 3] * 2)


@each_framework
@pytest.mark.parametrize("before", [[], ["code-review"]], ids=["at once", "after a load"])
async def test_a_run_that_fails_and_is_tried_again_is_one_turn(build, learner, before):
    chat = build(Steps(*before, *[RuntimeError("down")] * 3, "code-review", "api-design"), service=learner)
    for _ in range(4):
        with suppress(Exception):
            await talk(chat, REVIEW)
            break
    await assert_observed(learner, BOTH)


@each_framework
@pytest.mark.parametrize("has_loader", [True, False])
async def test_an_injected_body_teaches_nothing(build, learner, has_loader):
    script = Script()
    await talk(build(script, service=learner, inject_skill_body=True, enable_skill_loader=has_loader), REVIEW)
    assert "## Skill: code-review" in script.log[0].menu
    assert learner.rest() == []


@each_framework
async def test_learning_changes_no_request_and_is_off_by_default(build, service, learner):
    scripts = [Script({REVIEW: ["code-review"]}) for _ in range(2)]
    await talk(build(scripts[0], service=service), REVIEW)
    assert learner.rest() == [] and not turns_folder().exists()
    await talk(build(scripts[1], view=lambda context: learner), REVIEW)
    await assert_observed(learner, [(REVIEW, ["code-review"])])
    assert [request.text for request in scripts[0].log] == [request.text for request in scripts[1].log]


def openai_agent(script, learner, name="front", **settings):
    agent = agents.Agent(name, model=scripted.openai_model(script), **settings)
    return for_openai.install(agent, learner) if learner else agent


@pytest.mark.parametrize("input_filter", [None, lambda data: data.clone(pre_handoff_items=(), new_items=())])
async def test_openai_agents_share_a_turn_after_a_handoff(learner, input_filter):
    steps = Steps("code-review", ("transfer_to_expert", {}), "api-design")
    expert = agents.handoff(openai_agent(steps, learner, "expert"), input_filter=input_filter)
    await agents.Runner.run(openai_agent(steps, learner, handoffs=[expert]), REVIEW)
    await assert_observed(learner, BOTH)


async def test_openai_agents_hand_off_to_an_agent_without_skills(learner):
    steps = Steps(("transfer_to_expert", {}))
    await agents.Runner.run(openai_agent(steps, learner, handoffs=[openai_agent(steps, None, "expert")]), REVIEW)
    assert learner.rest() == [(REVIEW, [])]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("as_tool", [False, True])
async def test_openai_agents_subagents_are_left_out(learner, as_tool, streamed):
    @agents.function_tool
    async def ask(input: str) -> str:
        return (await agents.Runner.run(child, input)).final_output

    steps = Steps(("ask", {"input": KUBERNETES}), "kubernetes-debugging", None, "code-review")
    child = openai_agent(steps, learner, "child")
    parent = openai_agent(steps, learner, tools=[child.as_tool("ask", "Asks.") if as_tool else ask])
    if streamed:
        assert [event async for event in agents.Runner.run_streamed(parent, REVIEW).stream_events()]
    else:
        await agents.Runner.run(parent, REVIEW)
    await agents.Runner.run(child, NONSENSE)
    await assert_observed(learner, [(REVIEW, ["code-review"]), (NONSENSE, [])])


@pytest.mark.parametrize("before", [[], ["code-review"]])
async def test_openai_agents_turn_goes_on_after_an_approval(learner, before):
    @agents.function_tool(needs_approval=True)
    def pay() -> str:
        return "paid"

    agent = openai_agent(Steps(*before, ("pay", {}), "api-design"), learner, tools=[pay])
    paused = await agents.Runner.run(agent, REVIEW)
    state = await agents.RunState.from_string(agent, paused.to_state().to_string())
    state.approve(state.get_interruptions()[0])
    await agents.Runner.run(agent, state)
    await assert_observed(learner, [(REVIEW, ["api-design", *before])])


async def test_pydantic_ai_subagents_are_left_out(learner):
    async def ask(task: str) -> str:
        return (await agent.run(task)).output

    steps = Steps(("ask", {"task": KUBERNETES}), "kubernetes-debugging", None, "code-review")
    agent = for_pydantic.install(pydantic_ai.Agent(scripted.pydantic_model(steps), tools=[ask]), learner)
    await agent.run(REVIEW)
    await assert_observed(learner, [(REVIEW, ["code-review"])])


async def test_pydantic_ai_turn_goes_on_after_an_approval(learner):
    pay = pydantic_ai.Tool(lambda: "paid", name="pay", requires_approval=True)
    model = scripted.pydantic_model(Steps("code-review", ("pay", {}), "api-design"))
    agent = pydantic_ai.Agent(model, tools=[pay], output_type=[str, pydantic_ai.DeferredToolRequests])
    paused = await for_pydantic.install(agent, learner).run(REVIEW)
    approved = pydantic_ai.DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    await agent.run(message_history=paused.all_messages(), deferred_tool_results=approved)
    await assert_observed(learner, BOTH)


def langchain_agent(script, learner, **settings):
    middleware = [for_langchain.install(service=learner)]
    return create_agent(scripted.langchain_model(script), system_prompt=STABLE, middleware=middleware, **settings)


async def test_langchain_turn_goes_on_after_an_interrupt_and_ends_with_a_direct_tool(learner):
    pay = tool("pay", description="Pays.")(lambda: interrupt("Sure?"))
    leave = tool("leave", description="Leaves.", return_direct=True)(lambda: "gone")
    steps = Steps(("pay", {}), "code-review", "api-design", ("leave", {}))
    agent = langchain_agent(steps, learner, tools=[pay, leave], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    await agent.ainvoke({"messages": [("user", REVIEW)]}, thread)
    await agent.ainvoke(Command(resume="yes"), thread)
    await assert_observed(learner, BOTH)


def test_langchain_agents_in_one_graph_share_a_turn(learner):
    steps = Steps("code-review", None, "api-design")
    graph = StateGraph(MessagesState).add_sequence([(name, langchain_agent(steps, learner)) for name in "ab"])
    graph.add_edge(START, "a").compile().invoke({"messages": [("user", REVIEW)]})
    assert learner.rest() == BOTH


@pytest.mark.parametrize("sync", [False, True])
async def test_deepagents_subagents_are_left_out(learner, sync):
    steps = Steps(test_deepagents.task(KUBERNETES), "kubernetes-debugging", None, "code-review")
    agent = test_deepagents.deep_agent(steps, for_langchain.install(service=learner))
    given = {"messages": [("user", REVIEW)]}
    await (asyncio.to_thread(agent.invoke, given) if sync else agent.ainvoke(given))
    await assert_observed(learner, [(REVIEW, ["code-review"])])


@pytest.mark.parametrize("each_agent", [False, True])
async def test_llamaindex_agents_share_a_turn_after_a_handoff(learner, each_agent):
    steps = Steps("code-review", test_llamaindex.HANDOFF, "api-design")
    members = [test_llamaindex.agent_of(steps, name) for name in ("front", "expert")]
    workflow = AgentWorkflow(members, root_agent="front")
    for target in members if each_agent else [workflow]:
        for_llamaindex.install(target, learner)
    await workflow.run(user_msg=REVIEW)
    await assert_observed(learner, BOTH)


async def test_llamaindex_subagents_are_left_out(learner):
    async def ask(task: str) -> str:
        return str(await child.run(user_msg=task))

    steps = Steps(("ask", {"task": KUBERNETES}), "kubernetes-debugging", None, "code-review")
    child = for_llamaindex.install(test_llamaindex.agent_of(steps, "child"), learner)
    await for_llamaindex.install(test_llamaindex.agent_of(steps, tools=[ask]), learner).run(user_msg=REVIEW)
    await assert_observed(learner, [(REVIEW, ["code-review"])])


def tool_use(tool_name, **arguments):
    return [{"type": "tool_use", "id": scripted.call_id(), "name": tool_name, "input": arguments}]


async def test_anthropic_counts_retries_and_requests_from_tools_add_no_turn(learner):
    @beta_tool
    def ask(task: str) -> str:
        """Asks."""
        return client.messages.create(messages=[{"role": "user", "content": task}], **SETTINGS).content[0].text

    done = [{"type": "text", "text": "done"}]
    answers = [done, 529, tool_use("ask", task=KUBERNETES), done, 529, tool_use("load_skill", name="code-review")]
    client = for_anthropic.install(recording_client(*answers)[0], router=SkillRouter(learner))
    messages = [{"role": "user", "content": REVIEW}]
    client.messages.count_tokens(model="scripted", messages=messages)
    reply = client.beta.messages.tool_runner(messages=messages, tools=[ask, *client.tools], **SETTINGS).until_done()
    client.with_menus([*messages, {"role": "assistant", "content": reply.content}])
    await assert_observed(learner, [(REVIEW, ["code-review"])])


def test_anthropic_turn_whose_calls_are_still_unanswered_is_left_out(learner):
    client = for_anthropic.install(recording_client(tool_use("load_skill", name="code-review"))[0], learner)
    client.messages.create(messages=[{"role": "user", "content": REVIEW}], **SETTINGS)
    assert learner.rest() == []


def adk_agent(script, learner, name="front", **settings):
    return for_adk.install(LlmAgent(name=name, model=adk.Model(script=script), **settings), learner)


async def test_adk_observes_each_turn_once(learner):
    agent = adk_agent(Script({REVIEW: [adk.load("code-review"), adk.load("api-design")]}), learner)
    await asyncio.gather(adk.chat(agent, REVIEW, "thanks"), adk.chat(agent, NONSENSE, user="bob"))
    await assert_observed(learner, [*BOTH, ("thanks", []), (NONSENSE, [])])


async def test_adk_agents_share_a_turn_after_a_transfer(learner):
    steps = Steps(adk.load("code-review"), ("transfer_to_agent", {"agent_name": "expert"}), adk.load("api-design"))
    await adk.chat(adk_agent(steps, learner, sub_agents=[adk_agent(steps, learner, "expert")]), REVIEW)
    await assert_observed(learner, BOTH)


@pytest.mark.filterwarnings("ignore:SequentialAgent")
async def test_adk_agents_in_a_sequence_share_a_turn(learner):
    steps = Steps(adk.load("code-review"), None, adk.load("api-design"))
    await adk.chat(SequentialAgent(name="all", sub_agents=[adk_agent(steps, learner, name) for name in "ab"]), REVIEW)
    assert learner.rest() == BOTH


@pytest.mark.filterwarnings("ignore:The `plugins` argument")
@pytest.mark.parametrize("mode", [None, "single_turn"])
async def test_adk_subagents_are_left_out(learner, mode):
    steps = Steps(("child", {"request": KUBERNETES}), adk.load("kubernetes-debugging"), None, adk.load("code-review"))
    child = adk_agent(steps, learner, "child", mode=mode)
    settings = {"sub_agents": [child]} if mode else {"tools": [AgentTool(child)]}
    await adk.chat(adk_agent(steps, learner, **settings), REVIEW)
    await assert_observed(learner, [(REVIEW, ["code-review"])])


async def test_adk_turn_that_waits_for_an_approval_is_not_over(learner):
    def pay() -> str:
        return "paid"

    agent = adk_agent(Steps(("pay", {})), learner, tools=[FunctionTool(pay, require_confirmation=True)])
    await adk.chat(agent, REVIEW)
    assert learner.rest() == []
