"""Each real framework around a scripted model, which loads one skill and then answers.

A `*_turn` function builds an agent, and returns the call that sends it the first message of a new conversation. Each
imports its own framework, since a loaded one slows every garbage collection.
"""

import json
import os
import uuid

INSTRUCTIONS = "You are terse."
ANSWER = "done"
MAX_REPLIES = 40
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


class Script:
    def __init__(self):
        self._skill = None

    def plan(self, queries, skills):
        """Yields each query, for which the model will load the skill in the same place."""
        for query, skill in zip(queries, skills, strict=False):
            self._skill = skill
            yield query

    def next_load(self):
        """The arguments of the model's call to `load_skill`, or None once it has made it."""
        skill = self._skill
        self._skill = None
        return {"name": skill} if skill else None


def new_id():
    return uuid.uuid4().hex


def openai_agents_turn(script, router):
    from agents import Agent, Runner
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    from skillsearch.integrations.openai_agents import install

    def respond(call):
        arguments = script.next_load()
        if arguments:
            return [function_call("load_skill", arguments, call_id=new_id())]
        return [assistant_message(ANSWER, item_id=new_id())]

    model = ScriptedModel([ModelStep.respond(respond) for _ in range(MAX_REPLIES)])
    agent = install(Agent("benchmark", instructions=INSTRUCTIONS, model=model), router=router)
    return lambda message: Runner.run(agent, [{"role": "user", "content": message}])


def pydantic_ai_turn(script, router):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from skillsearch.integrations.pydantic_ai import install

    def respond(messages, info):
        arguments = script.next_load()
        return ModelResponse([ToolCallPart("load_skill", arguments) if arguments else TextPart(ANSWER)])

    return install(Agent(FunctionModel(respond), instructions=INSTRUCTIONS), router=router).run


def langchain_turn(script, router, sync=False):
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.utils.function_calling import convert_to_openai_tool

    from skillsearch.integrations.langchain import install

    class ScriptedChat(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **settings):
            return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

        def _generate(self, messages, stop=None, run_manager=None, **settings):
            arguments = script.next_load()
            calls = [{"name": "load_skill", "args": arguments, "id": new_id()}] if arguments else []
            return ChatResult(generations=[ChatGeneration(message=AIMessage(ANSWER, tool_calls=calls))])

    agent = create_agent(ScriptedChat(), system_prompt=INSTRUCTIONS, middleware=[install(router=router)])
    invoke = agent.invoke if sync else agent.ainvoke
    return lambda message: invoke({"messages": [("user", message)]}, {"configurable": {"thread_id": new_id()}})


def llamaindex_turn(script, router):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.base.llms.types import ToolCallBlock
    from llama_index.core.llms import ChatMessage
    from llama_index.core.llms.mock import MockFunctionCallingLLM
    from llama_index.core.memory import ChatMemoryBuffer

    from skillsearch.integrations.llamaindex import install

    def respond(messages, tools=(), **settings):
        for tool in tools or ():
            tool.metadata.to_openai_tool()  # as a real model's client does
        arguments = script.next_load()
        if arguments:
            call = ToolCallBlock(tool_call_id=new_id(), tool_name="load_skill", tool_kwargs=arguments)
            return ChatMessage([call], role="assistant")
        return ChatMessage(ANSWER, role="assistant")

    llm = MockFunctionCallingLLM(response_generator=respond, is_chat_model=True)
    agent = install(FunctionAgent(llm=llm, system_prompt=INSTRUCTIONS, streaming=False), router=router)

    async def turn(message):
        memory = ChatMemoryBuffer.from_defaults([], token_limit=10**6, tokenizer_fn=str.split)
        return await agent.run(user_msg=message, memory=memory)

    return turn


def anthropic_client(respond, sync=True):
    """The real client on a mock transport. `respond` maps a request's body to the reply's content blocks."""
    import anthropic
    import httpx2

    def handle(request):
        content = respond(json.loads(request.content))
        reply = {
            "id": new_id(),
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": content,
            "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }
        return httpx2.Response(200, json=reply)

    client = anthropic.Anthropic if sync else anthropic.AsyncAnthropic
    http = httpx2.Client if sync else httpx2.AsyncClient
    return client(api_key="unused", http_client=http(transport=httpx2.MockTransport(handle)), open_telemetry=False)


def anthropic_turn(script, router, sync=False):
    from skillsearch.integrations.anthropic import install

    def respond(body):
        thinking = {"type": "thinking", "thinking": "", "signature": new_id()}
        arguments = script.next_load()
        if arguments:
            return [thinking, {"type": "tool_use", "id": new_id(), "name": "load_skill", "input": arguments}]
        return [thinking, {"type": "text", "text": ANSWER}]

    client = install(anthropic_client(respond, sync), router=router)
    settings = {"model": "scripted", "max_tokens": 10, "system": INSTRUCTIONS, "tools": client.tools}

    def turn(message):
        runner = client.beta.messages.tool_runner(messages=[{"role": "user", "content": message}], **settings)
        return runner.until_done()

    return turn


def framework_turns(script, new_router):
    """The turn of each framework and interface."""
    os.environ.update(OFFLINE)
    return {
        ("openai_agents", "async"): openai_agents_turn(script, new_router()),
        ("pydantic_ai", "async"): pydantic_ai_turn(script, new_router()),
        ("langchain", "async"): langchain_turn(script, new_router()),
        ("langchain", "sync"): langchain_turn(script, new_router(), sync=True),
        ("llamaindex", "async"): llamaindex_turn(script, new_router()),
        ("anthropic", "async"): anthropic_turn(script, new_router()),
        ("anthropic", "sync"): anthropic_turn(script, new_router(), sync=True),
    }
