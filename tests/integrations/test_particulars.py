"""What only one framework has, and the runners."""

import gc
import json
import queue
from contextlib import closing
from functools import partial
from itertools import pairwise

import agents
import httpx2
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from anthropic import AsyncAnthropic, BadRequestError, beta_tool
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import StructuredTool
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.memory import Memory
from llama_index.core.tools import FunctionTool
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from sqlalchemy.ext.asyncio import create_async_engine

from skillsearch import SkillRouter, SkillsService
from skillsearch.errors import InputError
from skillsearch.integrations import anthropic, langchain, llamaindex, openai_agents
from skillsearch.integrations import pydantic_ai as for_pydantic_ai
from skillsearch.integrations._base import SEARCH_LINE
from skillsearch.integrations._conversation import shared_sections, text_of, wrap
from skillsearch.integrations.openai_agents import OpenAIAgentsRunner
from skillsearch.integrations.pydantic_ai import PydanticAIRunner
from tests.integrations.scripted import (
    LLAMAINDEX_WARNINGS,
    STABLE,
    Script,
    anthropic_client,
    langchain_model,
    openai_model,
    pydantic_model,
    recording_client,
)
from tests.routing.fixtures import KUBERNETES, REVIEW, fillers, logged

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


def own_tool() -> str:
    """The program's own."""
    return "own"


async def run_openai_agents(name, later=False, **options):
    tools = [agents.function_tool(own_tool, name_override=name)]
    agent = agents.Agent("test", model=openai_model(Script()), tools=[] if later else tools)
    openai_agents.install(agent, **options)
    agent.tools += tools if later else []
    await agents.Runner.run(agent, REVIEW)


async def run_pydantic_ai(name, **options):
    agent = pydantic_ai.Agent(pydantic_model(Script()), tools=[pydantic_ai.Tool(own_tool, name=name)])
    await for_pydantic_ai.install(agent, **options).run(REVIEW)


async def run_llamaindex(name, later=False, **options):
    tools = [FunctionTool.from_defaults(own_tool, name=name)]
    llm = MockFunctionCallingLLM(lambda *_, **settings: ChatMessage("done", role="assistant"), is_chat_model=True)
    agent = llamaindex.install(FunctionAgent(llm=llm, streaming=False, tools=[] if later else tools), **options)
    agent.tools += tools if later else []
    await agent.run(user_msg=REVIEW)


async def run_langchain(name, **options):
    tools = [StructuredTool.from_function(own_tool, name=name)]
    middleware = [langchain.install(**options)]
    agent = create_agent(langchain_model(Script()), tools, system_prompt=STABLE, middleware=middleware)
    await agent.ainvoke({"messages": [("user", REVIEW)]})


async def run_anthropic(name, with_ours=False, **options):
    plain, _ = recording_client()
    client = anthropic.install(plain, **options)
    tools = [beta_tool(own_tool, name=name), *(client.tools if with_ours else ())]
    messages = [{"role": "user", "content": REVIEW}]
    client.beta.messages.tool_runner(model="scripted", max_tokens=9, messages=messages, tools=tools).until_done()


@pytest.mark.parametrize("name", ["load_skill", "use_skill", "skill_search", "skill_get"])
@pytest.mark.parametrize(
    "run",
    [
        run_openai_agents,
        partial(run_openai_agents, later=True),
        run_pydantic_ai,
        run_llamaindex,
        partial(run_llamaindex, later=True),
        run_langchain,
        run_anthropic,
        partial(run_anthropic, with_ours=True),
    ],
)
async def test_a_clash_of_tool_names_is_refused_and_each_way_out_works(service, run, name):
    with pytest.raises(InputError, match=f"own tool {name} .*Rename it.*enable_skill_loader=False"):
        await run(name, service=service, enable_use_skill=True)
    await run(f"my_{name}", service=service, enable_use_skill=True)
    await run(name, service=service, enable_skill_loader=False)


async def test_pydantic_ai_routes_a_prompt_in_parts(service):
    script = Script()
    agent = for_pydantic_ai.install(pydantic_ai.Agent(pydantic_model(script)), service=service)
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
    plain, bodies = recording_client(529)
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


def test_anthropic_ties_a_menu_to_the_chat_that_got_the_reply_after_a_retry(service):
    plain, bodies = recording_client(400, 529, *[[{"type": "text", "text": " done\n"}]] * 4)
    client = anthropic.install(plain, service)
    opening, thanks = ({"role": "user", "content": text} for text in (REVIEW, "thanks"))
    send = partial(client.messages.create, model="scripted", max_tokens=9)
    with pytest.raises(BadRequestError):
        send(messages=[opening])
    send(messages=[opening])
    send(messages=[opening, thanks])
    for reply in ("another reply", "done"):
        send(messages=[opening, {"role": "assistant", "content": reply}, thanks])
    assert [body["messages"][0] != opening for body in bodies] == [True, True, True, False, False, True]


def test_an_anthropic_tool_loop_from_another_process_gets_no_menu_or_budget_of_one_here(service):
    def call(call_id, name):
        return [{"type": "tool_use", "id": call_id, "name": "load_skill", "input": {"name": name}}]

    plain, bodies = recording_client(call("here", "code-review"), call("next", "api-design"))
    client = anthropic.install(plain, service, max_loaded_bodies=1)
    messages = [{"role": "user", "content": REVIEW}]
    client.answer(client.messages.create(model="scripted", max_tokens=9, messages=messages).content[0])
    messages += [{"role": "assistant", "content": call("elsewhere", "code-review")}]
    messages += [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "elsewhere", "content": "ok"}]}]
    reply = client.messages.create(model="scripted", max_tokens=9, messages=messages)
    assert bodies[1]["messages"] == messages
    assert client.answer(reply.content[0])["content"].startswith("## Skill: api-design")


def test_each_anthropic_request_with_a_prefill_is_a_turn_of_its_own(service):
    plain, bodies = recording_client(*[[{"type": "text", "text": "}"}]] * 2)
    client = anthropic.install(plain, service)
    messages = [{"role": "user", "content": REVIEW}, {"role": "assistant", "content": "{"}]
    for _ in range(2):
        client.messages.create(model="scripted", max_tokens=9, messages=messages)
    assert ["- code-review: " in text_of(body["messages"][0]["content"]) for body in bodies] == [True, True]
    assert (bodies[1]["messages"][1], len(logged("routed"))) == (messages[1], 2)


def test_a_later_turn_of_an_anthropic_thread_gets_its_menu_in_the_message(service):
    plain, bodies = recording_client()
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


async def test_openai_agents_keeps_the_agent_s_own_hooks_even_if_set_later(service):
    heard = []

    class Own(agents.AgentHooks):
        async def on_start(self, context, agent):
            heard.append("start")

        async def on_llm_start(self, context, agent, system_prompt, input_items):
            heard.append("- code-review: " in input_items[-1]["content"])

    agent = agents.Agent("test", model=openai_model(Script()), hooks=Own())
    openai_agents.install(agent, service)
    for running in (agent, agent.clone(hooks=Own())):
        await agents.Runner.run(running, REVIEW)
    assert heard == ["start", True] * 2


async def test_after_a_handoff_the_next_agent_gets_its_menu_and_keeps_it(service):
    script = Script({REVIEW: [("transfer_to_expert", {}), "code-review"]})
    expert = openai_agents.install(agents.Agent("expert", model=openai_model(script)), service)
    front = agents.Agent("front", model=openai_model(script), handoffs=[expert])
    result = await agents.Runner.run(front, REVIEW)
    await agents.Runner.run(expert, [*result.to_input_list(), {"role": "user", "content": "thanks"}])
    first, *later = script.log
    assert ("<skills>" in first.text, [request.text.count("- code-review: ") for request in later]) == (False, [1] * 3)
    assert later[2].messages[: len(later[1].messages)] == later[1].messages


@pytest.mark.parametrize("held_by_server", [False, True])
async def test_the_responses_api_gets_each_menu_once_and_no_provider_data(service, held_by_server):
    bodies = []

    def api(request):
        bodies.append(json.loads(request.content))
        reply = assistant_message("done", item_id=f"msg_{len(bodies)}")
        output = [function_call("load_skill", {"name": "code-review"}, call_id="1") if len(bodies) == 1 else reply]
        thought = {"type": "reasoning", "id": f"rs_{len(bodies)}", "summary": []}
        output = [thought, *(item.model_dump(exclude_none=True) for item in output)]
        return httpx2.Response(200, json={"id": f"resp_{len(bodies)}", "object": "response", "output": output})

    client = AsyncOpenAI(api_key="unused", http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(api)))
    agent = openai_agents.install(agents.Agent("test", model=agents.OpenAIResponsesModel("m", client)), service)
    result = await agents.Runner.run(agent, REVIEW, auto_previous_response_id=held_by_server)
    assert "provider_data" not in json.dumps(bodies)
    assert "- code-review: " in bodies[0]["input"][1]["content"]
    if held_by_server:
        assert [item["type"] for item in bodies[1]["input"]] == ["function_call_output"]
        return
    resumed = openai_agents.install(agents.Agent("test", model=agent.model), service)
    await agents.Runner.run(resumed, [*result.to_input_list(), {"role": "user", "content": "thanks"}])
    assert [len(body["input"]) for body in bodies] == [2, 5, 8]
    assert all(later["input"][: len(body["input"])] == body["input"] for body, later in pairwise(bodies))


class OpenAIApi:
    """The real client on a mock transport, and the path and body of each request."""

    def __init__(self):
        self.requests = []
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(self.respond))
        self.client = AsyncOpenAI(api_key="unused", http_client=http)

    def respond(self, request):
        path = request.url.path.rpartition("/")[2]
        self.requests.append((path, json.loads(request.content or "{}")))
        number = len(self.requests)
        answers = {
            "responses": {"output": [assistant_message("done", item_id=f"msg_{number}").model_dump(exclude_none=True)]},
            "compact": {"output": [{"type": "compaction", "id": f"cmp_{number}", "encrypted_content": "short"}]},
            "completions": {
                "choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": "done"}}]
            },
            "items": {"data": [], "has_more": False},
        }
        return httpx2.Response(200, json={"id": f"resp_{number}", **answers[path]})

    def agent(self, service, kind=agents.OpenAIResponsesModel):
        return openai_agents.install(agents.Agent("test", model=kind("m", self.client)), service)

    def sent_to(self, path):
        assert "provider_data" not in json.dumps(self.requests)
        assert openai_agents.MENU_KEY not in json.dumps(self.requests)
        return [body for sent_path, body in self.requests if sent_path == path]


@pytest.mark.parametrize("mode", ["input", "previous_response_id"])
@pytest.mark.parametrize("after_items", [2, 4, None])
async def test_a_compacting_session_sends_no_stored_menu_and_compacts_on_time(service, mode, after_items, caplog):
    api = OpenAIApi()
    with closing(agents.SQLiteSession("chat")) as stored:
        session = agents.OpenAIResponsesCompactionSession(
            "chat",
            stored,
            client=api.client,
            compaction_mode=mode,
            should_trigger_compaction=lambda state: len(state["session_items"]) == after_items,
        )
        for message in (REVIEW, KUBERNETES):
            await agents.Runner.run(api.agent(service), message, session=session)
        if after_items is None:
            await session.run_compaction({"force": True})
    first, second = (body["input"] for body in api.sent_to("responses"))
    assert "- code-review: " in first[1]["content"]
    assert (second[:2] == first) == (after_items != 2)
    assert len(api.sent_to("compact")) == 1
    assert "Skipped" not in caplog.text


async def test_a_conversation_on_openai_s_server_gets_no_stored_menu(service):
    api = OpenAIApi()
    session = agents.OpenAIConversationsSession(conversation_id="chat", openai_client=api.client)
    result = await agents.Runner.run(api.agent(service), REVIEW, session=session)
    assert openai_agents.MENU_KEY in json.dumps(result.to_input_list())
    await session.add_items(result.to_input_list())
    assert len(api.sent_to("items")[-1]["items"]) == 2


@pytest.mark.parametrize("installed", [False, True])
async def test_a_chat_completions_model_gets_no_stored_menu(service, installed):
    api = OpenAIApi()
    agent = api.agent(service, agents.OpenAIChatCompletionsModel)
    result = await agents.Runner.run(agent, REVIEW)
    following = api.agent(service, type(agent.model)) if installed else agents.Agent("plain", model=agent.model)
    await agents.Runner.run(following, [*result.to_input_list(), {"role": "user", "content": "thanks"}])
    assert [json.dumps(body).count("- code-review: ") for body in api.sent_to("completions")] == [1, installed]


@pytest.mark.parametrize("nested", [False, True])
async def test_a_handoff_carries_no_stored_menu(service, nested):
    api = OpenAIApi()
    expert = agents.Agent("expert", model=agents.OpenAIResponsesModel("m", api.client))
    script = Script({REVIEW: ["code-review", ("transfer_to_expert", {})]})
    front = openai_agents.install(agents.Agent("front", model=openai_model(script), handoffs=[expert]), service)
    await agents.Runner.run(front, REVIEW, run_config=agents.RunConfig(nest_handoff_history=nested))
    assert script.log[0].menu
    assert len(api.sent_to("responses")) == 1


async def test_a_stored_history_goes_to_a_server_that_holds_it_once(service):
    api = OpenAIApi()
    history = (await agents.Runner.run(api.agent(service), REVIEW)).to_input_list()
    stored = json.dumps(history)
    model = ScriptedModel(
        [[function_call("load_skill", {"name": "code-review"}, call_id="1")], [assistant_message("ok")]]
    )
    agent = openai_agents.install(agents.Agent("test", model=model), service)
    await agents.Runner.run(agent, [*history, {"role": "user", "content": "thanks"}], conversation_id="chat")
    assert openai_agents.MENU_KEY not in json.dumps(model.first_call.input)
    assert [item["type"] for item in model.last_call.input] == ["function_call_output"]
    assert json.dumps(history) == stored


async def test_a_run_that_waited_for_approval_goes_on_elsewhere_with_its_menu(service):
    def make():
        merge = agents.function_tool(lambda: "merged", name_override="merge", needs_approval=True)
        return openai_agents.install(agents.Agent("test", model=openai_model(script), tools=[merge]), service)

    script = Script({REVIEW: [("merge", {})]})
    stored = (await agents.Runner.run(make(), REVIEW)).to_state().to_string()
    agent = make()
    state = await agents.RunState.from_string(agent, stored)
    state.approve(state.get_interruptions()[0])
    await agents.Runner.run(agent, state)
    first, second = script.log
    assert (second.messages[:2], second.text.count("<skills>"), second.results) == (first.messages, 1, ["merged"])


async def test_pydantic_ai_leaves_a_resumed_request_of_the_caller_alone(service):
    script = Script()
    agent = for_pydantic_ai.install(pydantic_ai.Agent(pydantic_model(script)), service)
    history = [pydantic_ai.ModelRequest.user_text_prompt(REVIEW)]
    result = await agent.run(message_history=history)
    assert ("- code-review: " in script.log[0].menu, len(history[0].parts)) == (True, 1)
    assert len(result.all_messages()[0].parts) == 2


async def test_langchain_streams_no_menu_to_the_user(service):
    agent = create_agent(langchain_model(Script()), middleware=[langchain.install(service=service)])
    chunks = [chunk async for chunk, _ in agent.astream({"messages": [("user", REVIEW)]}, stream_mode="messages")]
    assert [chunk.text for chunk in chunks] == ["done"]


def test_the_anthropic_mock_refuses_a_conversation_resumed_without_its_menus(service):
    plain, _ = recording_client(thinking=True)
    first, other = (anthropic.install(plain, service) for _ in range(2))
    messages = [{"role": "user", "content": REVIEW}]
    reply = first.messages.create(model="scripted", max_tokens=9, messages=messages)
    marked = [{"type": "text", "text": REVIEW, "cache_control": {"type": "ephemeral"}}]
    messages = [{"role": "user", "content": marked}, {"role": "assistant", "content": reply.content}]
    messages += [{"role": "user", "content": "thanks"}]
    first.messages.create(model="scripted", max_tokens=9, messages=messages)
    other.messages.create(model="scripted", max_tokens=9, messages=first.with_menus(messages))
    with pytest.raises(BadRequestError, match="prefix"):
        other.messages.create(model="scripted", max_tokens=9, messages=messages)


def test_a_service_that_install_made_is_closed_with_its_client_or_agent(sample_skills, service, monkeypatch):
    closed = queue.SimpleQueue()
    with monkeypatch.context() as patch:
        patch.setattr(SkillsService, "close", lambda self: closed.put(self is service))
        for skills in (service, sample_skills):
            openai_agents.install(agents.Agent("test"), skills)
            gc.collect()
        assert closed.get(timeout=60) is False
        for skills in (service, sample_skills):
            client = anthropic.install(anthropic_client(None), skills)
            client.close()
        assert (closed.get_nowait(), closed.empty(), client.is_closed()) == (False, True, True)


async def test_pydantic_ai_replays_claude_s_thinking_through_a_stored_history(service):
    plain, bodies = recording_client(kind=AsyncAnthropic, thinking=True)
    model = AnthropicModel("claude-sonnet-5-6", provider=AnthropicProvider(anthropic_client=plain))
    stored = b"[]"
    for message in (REVIEW, "yes do that", KUBERNETES, "thanks"):
        agent = for_pydantic_ai.install(pydantic_ai.Agent(model, instructions=STABLE), service)
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(stored)
        stored = (await agent.run(message, message_history=history)).all_messages_json()
    assert [json.dumps(bodies[-1]).count(text) for text in ('"signature"', "<skills>")] == [3, 2]


async def test_a_llamaindex_memory_in_a_database_keeps_the_menus(service, project):
    def make():
        llm = MockFunctionCallingLLM(response_generator=respond, is_chat_model=True)
        return llamaindex.install(FunctionAgent(llm=llm, streaming=False), service, top_k=1)

    def respond(messages, **settings):
        seen.append([message.content for message in messages])
        return ChatMessage("done", role="assistant")

    seen = []
    for message in (REVIEW, KUBERNETES):
        engine = create_async_engine(f"sqlite+aiosqlite:///{project / 'chats.db'}")
        await make().run(user_msg=message, memory=Memory.from_defaults("chat", async_engine=engine))
        await engine.dispose()
    assert (seen[1][:3], [text.startswith("<skills>") for text in seen[1]].count(True)) == (seen[0], 2)


async def test_a_llamaindex_agent_s_state_is_no_part_of_the_request(service):
    llm = MockFunctionCallingLLM(is_chat_model=True)
    agent = FunctionAgent(llm=llm, streaming=False, initial_state={"last task": KUBERNETES})
    await llamaindex.install(agent, service).run(user_msg="thanks")
    assert (len(logged("routed")), logged("offered")) == (1, [])


def test_remembered_conversations_share_one_copy_of_a_listing():
    with SkillsService(skills=fillers(2000), embedder=None) as service:
        router = SkillRouter(service)
        menus = [wrap(router.smart_route(text, listing=True)["prompt"]) for text in ("hello", "filler-1999")]
    silent, hinted = map(shared_sections, menus)
    assert menus[0] != menus[1] == "".join(hinted)
    assert max(silent, key=len) is max(hinted, key=len)
