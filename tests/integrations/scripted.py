"""Each real framework around one scripted model. A builder takes `install`'s options and returns `chat(messages)`."""

import asyncio
import json
import uuid
from collections import defaultdict
from typing import NamedTuple

import agents
import anthropic
import httpx2
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.workflow import Context
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from skillsearch.integrations import anthropic as for_anthropic
from skillsearch.integrations import langchain as for_langchain
from skillsearch.integrations import llamaindex as for_llamaindex
from skillsearch.integrations import openai_agents as for_openai_agents
from skillsearch.integrations import pydantic_ai as for_pydantic_ai
from skillsearch.integrations._base import text_of

STABLE = "You are terse."
# LlamaIndex gives these with or without skills.
LLAMAINDEX_WARNINGS = pytest.mark.filterwarnings(
    "ignore::pydantic.warnings.PydanticDeprecationWarning",
    "ignore:is_running called from within a step",
    "ignore:Skipping serialization of known unserializable key",
)


class Request(NamedTuple):
    system: str
    tools: dict  # name to schema
    results: list  # of this turn's tool calls


class Script:
    """For each user message, makes the planned `load_skill` calls one by one, then answers."""

    def __init__(self, plans=()):
        self.plans, self.requests = dict(plans), defaultdict(list)

    def __call__(self, system, tools, history):
        """`history` holds ("user", text) and ("tool", text). Returns the arguments of the next call, or None."""
        start = max(index for index, (role, _) in enumerate(history) if role == "user")
        query, results = history[start][1], [text for _, text in history[start + 1 :]]
        self.requests[query].append(Request(system, tools, results))
        step = next(iter(self.plans.get(query, [])[len(results) :]), None)
        return {"name": step} if isinstance(step, str) else step


def call_id():
    return uuid.uuid4().hex


def openai_model(script):
    def respond(call):
        history = [
            ("tool", item["output"]) if "output" in item else ("user", text_of(item["content"]))
            for item in call.input
            if "output" in item or item.get("role") == "user"
        ]
        step = script(call.system_instructions, {tool.name: tool.params_json_schema for tool in call.tools}, history)
        return [
            function_call("load_skill", step, call_id=call_id())
            if step
            else assistant_message("done", item_id=call_id())
        ]

    return ScriptedModel([ModelStep.respond(respond) for _ in range(40)])


def openai_agents_chat(script, streamed=False, **options):
    agent = for_openai_agents.install(agents.Agent("test", instructions=STABLE, model=openai_model(script)), **options)

    async def chat(*messages):
        history = []
        for message in messages:
            history.append({"role": "user", "content": message})
            if streamed:
                async for _ in (result := agents.Runner.run_streamed(agent, history)).stream_events():
                    pass
            else:
                result = await agents.Runner.run(agent, history)
            history = result.to_input_list()
        return result.final_output

    return chat


def pydantic_model(script):
    def respond(messages, info):
        roles = {"user-prompt": "user", "tool-return": "tool"}
        parts = [part for message in messages for part in message.parts if part.part_kind in roles]
        tools = {tool.name: tool.parameters_json_schema for tool in info.function_tools}
        step = script(info.instructions, tools, [(roles[part.part_kind], text_of(part.content)) for part in parts])
        return pydantic_ai.ModelResponse(
            [pydantic_ai.ToolCallPart("load_skill", step) if step else pydantic_ai.TextPart("done")]
        )

    async def stream(messages, info):
        [part] = respond(messages, info).parts
        yield part.content if part.part_kind == "text" else {0: DeltaToolCall("load_skill", part.args_as_json_str())}

    return FunctionModel(respond, stream_function=stream)


def pydantic_ai_chat(script, streamed=False, **options):
    agent = for_pydantic_ai.install(pydantic_ai.Agent(pydantic_model(script), instructions=STABLE), **options)

    async def chat(*messages):
        history = []
        for message in messages:
            if streamed:
                async with agent.run_stream(message, message_history=history) as result:
                    output = await result.get_output()
            else:
                output = (result := await agent.run(message, message_history=history)).output
            history = result.all_messages()
        return output

    return chat


def langchain_chat(script, sync=False, streamed=False, **options):
    class Model(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **settings):
            return self.bind(tools=[convert_to_openai_tool(tool)["function"] for tool in tools])

        def _generate(self, messages, stop=None, run_manager=None, tools=(), **settings):
            roles = {"human": "user", "tool": "tool"}
            history = [(roles[message.type], str(message.text)) for message in messages if message.type in roles]
            step = script(str(messages[0].text), {tool["name"]: tool["parameters"] for tool in tools}, history)
            calls = [{"name": "load_skill", "args": step, "id": call_id()}] if step else []
            return ChatResult(generations=[ChatGeneration(message=AIMessage("done", tool_calls=calls))])

    middleware = [for_langchain.install(**options)]
    agent = create_agent(Model(), system_prompt=STABLE, middleware=middleware, checkpointer=InMemorySaver())

    async def chat(*messages):
        thread = {"configurable": {"thread_id": call_id()}}
        for message in messages:
            given = ({"messages": [("user", message)]}, thread)
            if streamed:
                state = [state async for state in agent.astream(*given, stream_mode="values")][-1]
            else:
                state = await (asyncio.to_thread(agent.invoke, *given) if sync else agent.ainvoke(*given))
                assert list(state) == ["messages"]
        return state["messages"][-1].text

    return chat


def llamaindex_chat(script, workflow=False, streamed=False, **options):
    def respond(messages, tools=(), **settings):
        history = [(message.role.value, message.content) for message in messages if message.role in ("user", "tool")]
        schemas = {tool.metadata.name: tool.metadata.to_openai_tool()["function"]["parameters"] for tool in tools or ()}
        step = script("".join(block.text for block in messages[0].blocks), schemas, history)
        blocks = [ToolCallBlock(tool_call_id=call_id(), tool_name="load_skill", tool_kwargs=step)] if step else "done"
        return ChatMessage(blocks, role="assistant")

    llm = MockFunctionCallingLLM(response_generator=respond, is_chat_model=True)
    agent = FunctionAgent(llm=llm, system_prompt=STABLE, streaming=streamed)
    agent = for_llamaindex.install(AgentWorkflow([agent]) if workflow else agent, **options)

    async def chat(*messages):
        context = Context(agent)
        for message in messages:
            result = await agent.run(user_msg=message, ctx=context)
        return str(result)

    return chat


def anthropic_events(reply):
    events = {
        "message_start": {"message": {**reply, "content": []}},
        "content_block_start": {"index": 0, "content_block": reply["content"][0]},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]},
        "message_stop": {},
    }
    text = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events.items())
    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, text=text)


def anthropic_client(respond, kind=anthropic.Anthropic):
    """The real client on a mock transport. `respond` maps a request's body to content blocks, or to a status."""

    threads = {}

    def handle(request):
        body, reply_id = json.loads(request.content), call_id()
        if earlier := threads.get(body.get("thread", {}).get("previous_message_id")):
            assert not {"system", "tools"} & set(body), "the API rejects these when a thread continues"
            body = {**earlier, "messages": earlier["messages"] + body["messages"]}
        content = respond(threads.setdefault(reply_id, body))
        if isinstance(content, int):
            return httpx2.Response(content, headers={"retry-after-ms": "1"}, json={})
        reason = "tool_use" if content[0]["type"] == "tool_use" else "end_turn"
        reply = {"id": reply_id, "type": "message", "role": "assistant", "model": "scripted", "content": content}
        reply |= {"stop_reason": reason, "usage": {"input_tokens": 1, "output_tokens": 1}}
        return anthropic_events(reply) if body.get("stream") else httpx2.Response(200, json=reply)

    http = httpx2.Client if kind is anthropic.Anthropic else httpx2.AsyncClient
    return kind(api_key="unused", http_client=http(transport=httpx2.MockTransport(handle)), open_telemetry=False)


def anthropic_chat(script, sync=False, own_loop=False, streamed=False, **options):
    def respond(body):
        history = [
            ("user", content)
            if isinstance(content := message["content"], str)
            else ("tool", text_of(content[0]["content"]))
            for message in body["messages"]
            if message["role"] == "user"
        ]
        step = script(body["system"], {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}, history)
        call = {"type": "tool_use", "id": call_id(), "name": "load_skill", "input": step}
        return [call if step else {"type": "text", "text": "done"}]

    client = for_anthropic.install(
        anthropic_client(respond, anthropic.Anthropic if sync else anthropic.AsyncAnthropic), **options
    )
    settings = {"model": "scripted", "max_tokens": 10, "system": STABLE}

    async def turn(history):
        if not own_loop:
            runner = client.beta.messages.tool_runner(messages=history, tools=client.tools, stream=streamed, **settings)
            return await (asyncio.to_thread(runner.until_done) if sync else runner.until_done())
        while (reply := await client.messages.create(messages=history, **settings)).stop_reason == "tool_use":
            results = [await client.aanswer(block) for block in reply.content]
            history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
        return reply

    async def chat(*messages):
        history = []
        for message in messages:
            history.append({"role": "user", "content": message})
            history.append({"role": "assistant", "content": (await turn(history)).content[0].text})
        return history[-1]["content"]

    return chat
