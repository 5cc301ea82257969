"""Each real framework around one scripted model.

A builder takes a `Script` and `install`'s options, and returns `chat`. `chat()` starts a conversation, and
`chat(stored)` goes on with one from the JSON text that its `store()` gave.
"""

import asyncio
import gzip
import hashlib
import json
import re
import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import agents
import anthropic
import httpx2
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_messages, messages_from_dict, messages_to_dict
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.memory import ChatMemoryBuffer
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from skillsearch.integrations import anthropic as for_anthropic
from skillsearch.integrations import langchain as for_langchain
from skillsearch.integrations import llamaindex as for_llamaindex
from skillsearch.integrations import openai_agents as for_openai_agents
from skillsearch.integrations import pydantic_ai as for_pydantic_ai
from skillsearch.integrations._conversation import text_of
from skillsearch.routing.listing import HINT

STABLE = "You are terse."
# LlamaIndex gives these with or without skills.
LLAMAINDEX_WARNINGS = pytest.mark.filterwarnings(
    "ignore::pydantic.warnings.PydanticDeprecationWarning",
    "ignore:is_running called from within a step",
    "ignore:Skipping serialization of known unserializable key",
)


class Conversation(NamedTuple):
    say: Callable  # async, from the user's message to the answer
    store: Callable  # async


class Request(NamedTuple):
    system: str
    tools: dict  # name to schema
    messages: list  # of (role, text)

    @property
    def turn(self):
        """The messages from the user's last on."""
        own = [role == "user" and not text.startswith("<skills>") for role, text in self.messages]
        return self.messages[len(own) - 1 - own[::-1].index(True) :]

    @property
    def query(self):
        return self.turn[0][1].partition("<skills>")[0].strip()

    @property
    def menu(self):
        """What was added in this turn."""
        return "".join("".join(text for role, text in self.turn if role == "user").partition("<skills>")[1:])

    @property
    def hinted(self):
        """The names of the skills that this turn points out."""
        return re.findall(r"\n- ([\w-]+)", self.menu.partition(HINT)[2].partition("\n\n")[0])

    @property
    def results(self):
        return [text for role, text in self.turn if role == "tool"]

    @property
    def text(self):
        return "\n".join([self.system or "", *(text for _, text in self.messages)])


class Script:
    """For each user message, makes the planned tool calls one by one, then answers.

    A step is the name of a skill to load, or a tool's name and arguments.
    """

    def __init__(self, plans=()):
        self.plans = dict(plans)
        self.requests = defaultdict(list)
        self.log = []

    def __call__(self, system, tools, messages):
        request = Request(system, tools, messages)
        self.log.append(request)
        self.requests[request.query].append(request)
        step = next(iter(self.plans.get(request.query, [])[len(request.results) :]), None)
        return ("load_skill", {"name": step}) if isinstance(step, str) else step


def call_id():
    return uuid.uuid4().hex


def openai_model(script):
    def respond(call):
        messages = [
            ("tool", item["output"])
            if "output" in item
            else (item.get("role", "assistant"), text_of(item.get("content")) or item["arguments"])
            for item in call.input
        ]
        step = script(call.system_instructions, {tool.name: tool.params_json_schema for tool in call.tools}, messages)
        return [function_call(*step, call_id=call_id()) if step else assistant_message("done", item_id=call_id())]

    return ScriptedModel([ModelStep.respond(respond) for _ in range(40)])


def openai_agents_chat(script, streamed=False, session=False, plain_list=False, **options):
    agent = for_openai_agents.install(agents.Agent("test", instructions=STABLE, model=openai_model(script)), **options)

    async def run(given, **settings):
        if not streamed:
            return await agents.Runner.run(agent, given, **settings)
        result = agents.Runner.run_streamed(agent, given, **settings)
        async for _ in result.stream_events():
            pass
        return result

    def chat(stored="[]"):
        history = json.loads(stored)

        async def say(message):
            if session:
                database = agents.SQLiteSession("chat")
                await database.add_items(history)
                result = await run(message, session=database)
                history[:] = await database.get_items()
                database.close()
                return result.final_output
            history.append({"role": "user", "content": message})
            result = await run(history)
            history[:] = [*history, {"role": "assistant", "content": "done"}] if plain_list else result.to_input_list()
            return result.final_output

        return Conversation(say, lambda: asyncio.to_thread(json.dumps, history))

    return chat


def pydantic_model(script):
    def respond(messages, info):
        roles = {"user-prompt": "user", "tool-return": "tool"}
        sent = [
            (roles.get(part.part_kind, "assistant"), text_of(getattr(part, "content", "")))
            for message in messages
            for part in message.parts
        ]
        step = script(info.instructions, {tool.name: tool.parameters_json_schema for tool in info.function_tools}, sent)
        return pydantic_ai.ModelResponse([pydantic_ai.ToolCallPart(*step) if step else pydantic_ai.TextPart("done")])

    async def stream(messages, info):
        [part] = respond(messages, info).parts
        yield part.content if part.part_kind == "text" else {0: DeltaToolCall(part.tool_name, part.args_as_json_str())}

    return FunctionModel(respond, stream_function=stream)


def pydantic_ai_chat(script, streamed=False, plain_list=False, **options):
    agent = for_pydantic_ai.install(pydantic_ai.Agent(pydantic_model(script), instructions=STABLE), **options)
    adapter = pydantic_ai.ModelMessagesTypeAdapter

    def chat(stored="[]"):
        history = adapter.validate_json(stored)

        async def say(message):
            before = adapter.dump_json(history)
            if streamed:
                async with agent.run_stream(message, message_history=history) as result:
                    output = await result.get_output()
            else:
                result = await agent.run(message, message_history=history)
                output = result.output
            assert adapter.dump_json(history) == before
            plain = [
                pydantic_ai.ModelRequest.user_text_prompt(message),
                pydantic_ai.ModelResponse([pydantic_ai.TextPart(output)]),
            ]
            history.extend(plain if plain_list else result.new_messages())
            return output

        return Conversation(say, lambda: asyncio.to_thread(lambda: adapter.dump_json(history).decode()))

    return chat


def langchain_model(script):
    class Model(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **settings):
            return self.bind(tools=[convert_to_openai_tool(tool)["function"] for tool in tools])

        def _generate(self, messages, stop=None, run_manager=None, tools=(), **settings):
            assert not any(message.additional_kwargs for message in messages)
            roles = {"human": "user", "tool": "tool", "ai": "assistant"}
            sent = [(roles[message.type], str(message.text)) for message in messages[1:]]
            step = script(str(messages[0].text), {tool["name"]: tool["parameters"] for tool in tools}, sent)
            calls = [{"name": step[0], "args": step[1], "id": call_id()}] if step else []
            return ChatResult(generations=[ChatGeneration(message=AIMessage("done", tool_calls=calls))])

    return Model()


def langchain_chat(script, sync=False, streamed=False, checkpoints=False, plain_list=False, **options):
    middleware = [for_langchain.install(**options)]
    saver = InMemorySaver() if checkpoints else None
    agent = create_agent(langchain_model(script), system_prompt=STABLE, middleware=middleware, checkpointer=saver)

    def chat(stored="[]"):
        history = messages_from_dict(json.loads(stored))
        thread = {"configurable": {"thread_id": call_id()}}

        async def say(message):
            is_saved = checkpoints and (await agent.aget_state(thread)).values
            given = ({"messages": [*([] if is_saved else history), ("user", message)]}, thread)
            if streamed:
                state = [state async for state in agent.astream(*given, stream_mode="values")][-1]
            else:
                state = await (asyncio.to_thread(agent.invoke, *given) if sync else agent.ainvoke(*given))
                assert list(state) == ["messages"]
            assert not any("<skills>" in said.text for said in state["messages"])
            history[:] = [*history, ("user", message), ("assistant", "done")] if plain_list else state["messages"]
            return state["messages"][-1].text

        return Conversation(say, lambda: asyncio.to_thread(json.dumps, messages_to_dict(convert_to_messages(history))))

    return chat


def llamaindex_chat(script, workflow=False, streamed=False, plain_list=False, **options):
    def respond(messages, tools=(), **settings):
        sent = [(message.role.value, message.content or "") for message in messages[1:]]
        schemas = {tool.metadata.name: tool.metadata.to_openai_tool()["function"]["parameters"] for tool in tools or ()}
        step = script("".join(block.text for block in messages[0].blocks), schemas, sent)
        blocks = [ToolCallBlock(tool_call_id=call_id(), tool_name=step[0], tool_kwargs=step[1])] if step else "done"
        return ChatMessage(blocks, role="assistant")

    llm = MockFunctionCallingLLM(response_generator=respond, is_chat_model=True)
    agent = FunctionAgent(llm=llm, system_prompt=STABLE, streaming=streamed)
    agent = for_llamaindex.install(AgentWorkflow([agent]) if workflow else agent, **options)

    def chat(stored="[]"):
        history = [ChatMessage.model_validate(message) for message in json.loads(stored)]

        async def say(message):
            memory = ChatMemoryBuffer.from_defaults(list(history), token_limit=10**6, tokenizer_fn=str.split)
            result = await agent.run(user_msg=message, memory=memory)
            plain = [*history, ChatMessage(message), ChatMessage("done", role="assistant")]
            history[:] = plain if plain_list else memory.get_all()
            return str(result)

        return Conversation(say, lambda: asyncio.to_thread(json.dumps, [said.model_dump() for said in history]))

    return chat


def anthropic_events(reply):
    events = [("message_start", {"message": {**reply, "content": []}})]
    for index, block in enumerate(reply["content"]):
        field = next((field for field in ("text", "signature") if field in block), None)
        events += [("content_block_start", {"index": index, "content_block": {**block, field: ""} if field else block})]
        if field:
            events += [
                ("content_block_delta", {"index": index, "delta": {"type": f"{field}_delta", field: block[field]}})
            ]
        events += [("content_block_stop", {"index": index})]
    events += [("message_delta", {"delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]})]
    events += [("message_stop", {})]
    text = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events)
    headers = {"content-type": "text/event-stream", "content-encoding": "gzip"}
    return httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(gzip.compress(text.encode())))


def blocks_of(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def signature(body, length):
    """Like the API's, a thinking block's signature covers all that was sent before it."""
    fields = ("type", "text", "id", "signature", "content")
    messages = [
        [[block.get(field) for field in fields] for block in blocks_of(message)]
        for message in body["messages"][:length]
    ]
    return hashlib.sha256(json.dumps([body.get("system"), body.get("tools"), messages]).encode()).hexdigest()


def anthropic_client(respond, kind=anthropic.Anthropic, thinking=False):
    """The real client on a mock transport. `respond` maps a request's body to content blocks, or to a status."""

    threads = {}

    def handle(request):
        body = json.loads(request.content)
        reply_id = call_id()
        earlier = threads.get(body.get("thread", {}).get("previous_message_id"))
        if earlier:
            assert not {"system", "tools"} & set(body), "the API rejects these when a thread continues"
            body = {**earlier, "messages": earlier["messages"] + body["messages"]}
        for index, message in enumerate(body["messages"]):
            first = blocks_of(message)[0]
            if first["type"] == "thinking" and first["signature"] != signature(body, index):
                return httpx2.Response(400, json={"error": {"message": "the prefix of a thinking block has changed"}})
        content = respond(body)
        if isinstance(content, int):
            return httpx2.Response(content, headers={"retry-after-ms": "1"}, json={})
        reason = "tool_use" if content[0]["type"] == "tool_use" else "end_turn"
        if thinking:
            content = [{"type": "thinking", "thinking": "", "signature": signature(body, None)}, *content]
        threads[reply_id] = {**body, "messages": [*body["messages"], {"role": "assistant", "content": content}]}
        reply = {"id": reply_id, "type": "message", "role": "assistant", "model": "scripted", "content": content}
        reply |= {"stop_reason": reason, "usage": {"input_tokens": 1, "output_tokens": 1}}
        return anthropic_events(reply) if body.get("stream") else httpx2.Response(200, json=reply)

    http = httpx2.Client if kind is anthropic.Anthropic else httpx2.AsyncClient
    return kind(api_key="unused", http_client=http(transport=httpx2.MockTransport(handle)), open_telemetry=False)


def recording_client(*answers, **options):
    """A client that gives these answers in turn and then "done", and the list of its requests' bodies."""
    bodies = []
    waiting = iter(answers)

    def respond(body):
        bodies.append(body)
        return next(waiting, [{"type": "text", "text": "done"}])

    return anthropic_client(respond, **options), bodies


def anthropic_chat(script, sync=False, own_loop=False, streamed=False, plain_list=False, **options):
    def respond(body):
        sent = []
        for message in body["messages"]:
            blocks = blocks_of(message)
            is_result = "tool_use_id" in blocks[0]
            sent.append(("tool", text_of(blocks[0]["content"])) if is_result else (message["role"], text_of(blocks)))
        step = script(body["system"], {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}, sent)
        call = step and {"type": "tool_use", "id": call_id(), "name": step[0], "input": step[1]}
        return [call or {"type": "text", "text": "done"}]

    kind = anthropic.Anthropic if sync else anthropic.AsyncAnthropic
    client = for_anthropic.install(anthropic_client(respond, kind, thinking=not plain_list), **options)
    settings = {"model": "scripted", "max_tokens": 10, "system": STABLE}

    def run_sync(history):
        runner = client.beta.messages.tool_runner(messages=history, tools=client.tools, stream=streamed, **settings)
        for reply in runner:
            yield reply.get_final_message() if streamed else reply, runner.generate_tool_call_response()

    async def run(history):
        """Each reply of the turn, with the message of tool results that followed it."""
        if sync:
            return await asyncio.to_thread(list, run_sync(list(history)))
        steps = []
        if not own_loop:
            runner = client.beta.messages.tool_runner(messages=history, tools=client.tools, stream=streamed, **settings)
            async for reply in runner:
                reply = await reply.get_final_message() if streamed else reply
                steps.append((reply, await runner.generate_tool_call_response()))
            return steps
        while (reply := await client.messages.create(messages=history, **settings)).stop_reason == "tool_use":
            results = {"role": "user", "content": [await client.aanswer(reply.content[-1])]}
            history = [*history, {"role": "assistant", "content": reply.content}, results]
            steps.append((reply, results))
        return [*steps, (reply, None)]

    def chat(stored="[]"):
        history = json.loads(stored)

        async def say(message):
            history.append({"role": "user", "content": message})
            before = repr(history)
            steps = await run(history)
            assert repr(history) == before
            for reply, results in steps:
                history.extend(filter(None, [{"role": "assistant", "content": reply.content}, results]))
            return reply.content[-1].text

        return Conversation(say, lambda: asyncio.to_thread(json.dumps, client.with_menus(history)))

    return chat
