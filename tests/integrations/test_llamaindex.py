"""LlamaIndex: tenants, memories with a limit, handoffs and attachments."""

from contextvars import ContextVar
from functools import partial

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.base.llms.types import AudioBlock, DocumentBlock, ImageBlock, TextBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM, MockLLM
from llama_index.core.memory import ChatMemoryBuffer, ChatSummaryMemoryBuffer, Memory
from llama_index.core.workflow import Context
from sqlalchemy.ext.asyncio import create_async_engine

from skillsearch.integrations.llamaindex import install
from skillsearch.routing.listing import NEW, WITHDRAWN
from tests.integrations import checks
from tests.integrations.checks import (
    LOOK,
    LOOKUPS,
    REFUND,
    assert_grows,
    check_no_skills,
    check_tenants,
    each_failure,
    listings,
)
from tests.integrations.scripted import LLAMAINDEX_WARNINGS, STABLE, Script, call_id
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW

routed = checks.routed
views = checks.views
pytestmark = LLAMAINDEX_WARNINGS
HANDOFF = ("handoff", {"to_agent": "expert", "reason": "It knows."})
current_tenant = ContextVar("current_tenant")


def agent_of(script, name="front", **settings):
    def respond(messages, **settings):
        step = script("", {}, [(message.role.value, message.content or "") for message in messages])
        blocks = [ToolCallBlock(tool_call_id=call_id(), tool_name=step[0], tool_kwargs=step[1])] if step else "done"
        return ChatMessage(blocks, role="assistant")

    llm = MockFunctionCallingLLM(response_generator=respond, is_chat_model=True)
    return FunctionAgent(name=name, description=name, llm=llm, system_prompt=STABLE, streaming=False, **settings)


def buffer(token_limit):
    return ChatMemoryBuffer.from_defaults(token_limit=token_limit, tokenizer_fn=str.split)


@pytest.fixture(params=["buffer", "summary", "memory"])
async def make_memory(request):
    engine = create_async_engine("sqlite+aiosqlite://")
    makers = {
        "buffer": ChatMemoryBuffer.from_defaults,
        "summary": partial(ChatSummaryMemoryBuffer.from_defaults, llm=MockLLM(max_tokens=3)),
        "memory": partial(Memory.from_defaults, async_engine=engine),
    }
    yield partial(makers[request.param], tokenizer_fn=str.split)
    await engine.dispose()


def chat_of(script, view, plain_list=False):
    agent = install(agent_of(script), view=view)

    def chat(tenant):
        history = []

        async def say(message):
            context = Context(agent)
            await context.store.set("tenant", tenant)
            current_tenant.set(tenant)
            memory = buffer(10**6)
            await agent.run(user_msg=message, chat_history=list(history), memory=memory, ctx=context)
            plain = [*history, ChatMessage(message), ChatMessage("done", role="assistant")]
            history[:] = plain if plain_list else memory.get_all()

        return say

    return chat


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("plain_list", [False, True])
async def test_tenants_see_nothing_of_each_other_s(views, is_async, plain_list):
    async def from_store(context):
        return views[await context.store.get("tenant")]

    def from_variable(context):
        assert isinstance(context, Context)
        return views[current_tenant.get()]

    script = Script(LOOKUPS)
    await check_tenants(script, chat_of(script, from_store if is_async else from_variable, plain_list))


@each_failure
async def test_a_run_with_no_view_gets_no_skills(view):
    script = Script(LOOKUPS)
    await check_no_skills(script, chat_of(script, view))


@pytest.mark.parametrize("token_limit", [100, 400, 700, 1500])
async def test_a_memory_with_a_limit_loses_neither_the_listing_nor_the_message(service, make_memory, token_limit):
    messages = [f"{opening} {'well ' * 40}".strip() for opening in [REVIEW, NONSENSE, KUBERNETES, *"abcdef"]]
    script = Script({message: ["code-review"] for message in messages[::2]})
    agent = install(agent_of(script), service)
    memory = make_memory(token_limit=token_limit)
    for message in messages:
        await agent.run(user_msg=message, memory=memory)
    assert listings(script) == [1] * 14
    assert list(script.requests) == messages
    for message in messages[::2]:
        assert_grows(script.requests[message])


async def test_a_listing_takes_no_room_from_a_small_memory(service, make_memory):
    script = Script()
    agent = install(agent_of(script), service)
    memory = make_memory(token_limit=100)
    for message in (REVIEW, "thanks", KUBERNETES):
        await agent.run(user_msg=message, memory=memory)
    assert [message.content for message in await memory.aget()][:5:2] == [REVIEW, "thanks", KUBERNETES]
    assert listings(script) == [1] * 3
    assert_grows(script.log)


async def test_a_memory_that_is_given_more_room_has_one_listing(service):
    script = Script()
    agent = install(agent_of(script), service)
    memory = buffer(1000)
    for message in (REVIEW, "well " * 900, "well " * 200, "thanks"):
        await agent.run(user_msg=message, memory=memory)
    memory.token_limit = 10**6
    await agent.run(user_msg="bye", memory=memory)
    assert sum("(Version" in message.content for message in memory.get_all()) == 2
    assert listings(script) == [1] * 5


@pytest.mark.parametrize("token_limit", [150, 10**6])
@pytest.mark.parametrize("together", [False, True])
async def test_a_handoff_between_agents_with_the_same_skills_has_one_listing(service, token_limit, together):
    script = Script({REVIEW: [HANDOFF, "code-review"]})
    members = [agent_of(script), agent_of(script, "expert")]
    workflow = AgentWorkflow(members, root_agent="front")
    for agent in [workflow] if together else members:
        install(agent, service)
    await workflow.run(user_msg=REVIEW, memory=buffer(token_limit))
    assert listings(script) == [1] * 3
    assert_grows(script.log[1:])


async def test_a_listing_that_a_handoff_pushes_out_of_the_memory_comes_back(service, add_skill):
    add_skill("long", body="Step.\n" * 900)
    script = Script({REVIEW: ["long", HANDOFF]})
    after = Script()
    expert = agent_of(lambda system, tools, messages: after(system, tools, [("user", ""), *messages]), "expert")
    workflow = install(AgentWorkflow([agent_of(script), expert], root_agent="front"), service)
    await workflow.run(user_msg=REVIEW, memory=buffer(1000))
    assert (listings(script), listings(after), REVIEW in after.log[0].text) == ([1, 1], [1], False)


async def test_after_a_handoff_an_agent_learns_its_own_skills(views):
    script = Script({REFUND: [HANDOFF, "refund-b"]})
    members = [install(agent_of(script), views["acme"]), install(agent_of(script, "expert"), views["zenith"])]
    await AgentWorkflow(members, root_agent="front").run(user_msg=REFUND)
    withdrawn, new = script.log[1].messages[-1][1].split(NEW)
    assert (WITHDRAWN in withdrawn, "- refund-a" in withdrawn, "- refund-b: " in new) == (True, True, True)
    assert script.log[2].results[-1].startswith("## Skill: refund-b")


@pytest.mark.parametrize(
    ("file", "line"),
    [
        (DocumentBlock(data=b"SECRET", title="report.pdf"), "report.pdf"),
        (DocumentBlock(data=b"%PDF-1.7 SECRET"), ".pdf"),
        (DocumentBlock(path="uploads/report.pdf"), "report.pdf"),
        (DocumentBlock(url="https://example.com/report.pdf?key=SECRET"), "report.pdf"),
        (ImageBlock(image=b"SECRET", image_mimetype="image/png"), "image .png"),
        (ImageBlock(url="https://example.com/chart"), "image chart"),
        (AudioBlock(url="https://example.com/call.mp3"), "audio call.mp3"),
    ],
)
@pytest.mark.parametrize("words", [[LOOK], []])
async def test_an_attachment_is_part_of_the_message(service, routed, file, line, words):
    script = Script()
    agent = install(agent_of(script, initial_state={"plan": "gold"}), service)
    await agent.run(user_msg=ChatMessage(blocks=[*(TextBlock(text=text) for text in words), file]))
    assert routed == ["\n".join([*words, line])]
    assert ("- pdf\n" in script.log[0].text) == line.endswith(".pdf")
