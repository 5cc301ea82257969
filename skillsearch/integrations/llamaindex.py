"""Skills for LlamaIndex's workflow agents. A menu is a message of its own, kept in the memory if that has room."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Skills, Step
from skillsearch.integrations._conversation import Message, from_model, from_user
from skillsearch.routing.listing import has_listing
from skillsearch.routing.observer import end_turn, unobserved
from skillsearch.routing.router import may_observe
from skillsearch.state.usage import new_routing_id
from skillsearch.tools.registry import ToolSpec

with needs_extra("llamaindex"):
    from llama_index.core.agent.workflow import AgentOutput, AgentWorkflow, BaseWorkflowAgent, FunctionAgent
    from llama_index.core.llms import ChatMessage
    from llama_index.core.tools import FunctionTool, ToolMetadata
    from llama_index.core.workflow import Context
    from llama_index_instrumentation.span import active_span_id

A = TypeVar("A", bound=BaseWorkflowAgent | AgentWorkflow)
MEMORY_SHARE = 0.75  # of a memory's limit. The rest is left for the reply
RUN_KEY = "skill_run"  # in a run's context, for all of its agents
FILE_TOKENS = 2048  # the most that a memory counts for a file by default


def install(
    agent: A,
    skill_dirs: Skills = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> A:
    """Give each run of `agent` a menu of the skills that fit, let the model load them, and return the same agent.

    A workflow's agents share each turn's menu and budgets. For the other arguments, see `skillsearch.integrations`.
    """
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, options)
    members: list[Any] = list(agent.agents.values()) if isinstance(agent, AgentWorkflow) else [agent]
    bridge.check_names(tool.metadata.name for member in members for tool in member.tools or ())
    for member in members:
        _equip(member, bridge, f"skill_turn_{members[0].name}")
    if may_observe(bridge.router):
        _follow_runs(agent)
    return agent


def _follow_runs(agent: BaseWorkflowAgent | AgentWorkflow) -> None:
    """A run that a tool starts is a subagent's. Only the span that it starts in tells."""
    own_run = agent.run

    def run(*args: Any, **settings: Any) -> Any:
        with unobserved((active_span_id.get() or "").startswith("FunctionTool.")):
            return own_run(*args, **settings)

    vars(agent)["run"] = run


def _equip(agent: BaseWorkflowAgent, bridge: Bridge, key: str) -> None:
    """The run's context holds the user's message and its routing id under `key`."""
    unstored_key = f"{key}_menu"  # the turn's menu, if the memory had no room for it
    own_step = agent.take_step
    own_finalize = agent.finalize

    async def take_step(ctx: Context, llm_input: list[ChatMessage], tools: Sequence[Any], memory: Any) -> AgentOutput:
        bridge.check_names((tool.metadata.name for tool in tools), is_installed=True)
        query = await ctx.store.get("user_msg_str", default="")
        routed_query, _ = await ctx.store.get(key, default=(None, None))
        # After a handoff, another agent of the workflow may have routed this message already.
        is_first = not await ctx.store.get("num_iterations", default=0)
        starts_turn = routed_query != query or is_first
        if is_first and may_observe(bridge.router):
            await ctx.store.set(RUN_KEY, new_routing_id())
        messages = [_read(message) for message in llm_input]
        said = from_user(query).said if messages[-1].said is not None else None
        if said:
            messages[-1] = messages[-1]._replace(said=said)  # without the agent's state, which LlamaIndex writes in
        step = Step(starts_turn, run_key=await ctx.store.get(RUN_KEY, default=None))
        prepared = await bridge.aprepare(messages, ctx, step)
        sent = []
        for index, message in enumerate(llm_input):
            sent.append(message)
            if index in prepared.restored:
                sent.append(ChatMessage(prepared.restored[index]))
        if starts_turn:
            is_stored = bool(prepared.menu) and _has_room(memory, [*llm_input, ChatMessage(prepared.menu)])
            if is_stored:
                await memory.aput(ChatMessage(prepared.menu))
            await ctx.store.set(key, [query, prepared.routing_id])
            await ctx.store.set(unstored_key, "" if is_stored else prepared.menu)
        menu = prepared.menu or await ctx.store.get(unstored_key, default="")
        if menu and menu not in prepared.restored.values():
            sent.append(ChatMessage(menu))
        # Here it precedes the turn's tool calls, which an agent keeps out of the memory until it is done.
        if bridge.lacks_listing(map(_read, sent)) and (listing := await bridge.alisting(ctx)):
            sent.append(ChatMessage(listing))
        outdated = [index for index, message in enumerate(sent) if _is_listing(message)][:-1]
        sent = [message for index, message in enumerate(sent) if index not in outdated]
        return await noted(ctx, await own_step(ctx, _with_line(agent, sent, bridge.line), tools, memory))

    async def finalize(ctx: Context, output: AgentOutput, memory: Any) -> AgentOutput:
        hands_off = any(call.tool_name == "handoff" for call in output.tool_calls)
        output = await noted(ctx, await own_finalize(ctx, output, memory))  # a ReAct agent's answer, less its thoughts
        _, routing_id = await ctx.store.get(key, default=(None, None))
        end_turn(routing_id, may_go_on=hands_off)
        return output

    async def noted(ctx: Context, output: AgentOutput) -> AgentOutput:
        _, routing_id = await ctx.store.get(key, default=(None, None))
        bridge.note_reply(routing_id, _read(output.response))
        return output

    def function_tool(spec: ToolSpec) -> FunctionTool:
        async def invoke(ctx: Context, **arguments: Any) -> str:
            _, routing_id = await ctx.store.get(key, default=(None, None))
            return await bridge.acall(ctx, routing_id, spec.name, arguments)

        metadata = _Metadata(spec.description, spec.name, fn_schema=None, schema=dict(spec.input_schema))
        return FunctionTool(async_fn=invoke, metadata=metadata)

    agent.tools = [*(agent.tools or ()), *map(function_tool, bridge.tools)]
    # LlamaIndex has no hook before a model call, so the step is wrapped on this one object, not on its class.
    vars(agent).update(take_step=take_step, finalize=finalize)


def _read(message: ChatMessage) -> Message:
    text = message.content or ""
    if message.role == "user":
        return from_user([text, *(_as_part(block) for block in message.blocks if _is_file(block))])
    if message.role == "assistant":  # a ReAct agent keeps its tools' results in its own messages
        calls = "".join(getattr(block, "tool_call_id", None) or "" for block in message.blocks)
        return from_model(text, calls)._replace(results=text)
    return Message(results=text if message.role == "tool" else "")


def _is_file(block: Any) -> bool:
    return block.block_type in ("document", "image", "audio", "video")


def _as_part(block: Any) -> dict[str, str]:
    kind = block.block_type
    title = block.title if kind == "document" and block.title != "input_document" else None  # the default
    media_type = f"audio/{block.format}" if kind == "audio" else getattr(block, f"{kind}_mimetype")
    return {"type": kind, "filename": str(title or block.path or block.url or ""), "media_type": media_type}


def _is_listing(message: ChatMessage) -> bool:
    read = _read(message)
    return read.said is None and has_listing([read.menu or ""])


def _has_room(memory: Any, messages: list[ChatMessage]) -> bool:
    """A full memory makes room for a menu by dropping what came before, even the message that the menu is for."""
    memory = getattr(memory, "primary_memory", memory)
    if not (hasattr(memory, "token_limit") and hasattr(memory, "tokenizer_fn")):
        return True
    tokens = sum(len(memory.tokenizer_fn(f"{message.content} {message.additional_kwargs}")) for message in messages)
    tokens += FILE_TOKENS * sum(_is_file(block) for message in messages for block in message.blocks)
    limit: float = memory.token_limit * getattr(memory, "chat_history_token_ratio", 1)
    return tokens <= limit * MEMORY_SHARE


def _with_line(agent: BaseWorkflowAgent, messages: list[ChatMessage], line: str) -> list[ChatMessage]:
    if not line:
        return messages
    has_system = messages[0].role == "system"
    system, *rest = messages if has_system else [ChatMessage(role="system", blocks=[]), *messages]
    if not isinstance(agent, FunctionAgent):  # the other kinds replace the first system message with their own
        return [system, ChatMessage(role="system", content=line), *rest]
    added = ChatMessage(role="system", content=f"\n\n{line}" if has_system else line)
    return [system.model_copy(update={"blocks": [*system.blocks, *added.blocks]}), *rest]


@dataclass
class _Metadata(ToolMetadata):
    """Takes a JSON schema, where its base wants a pydantic class."""

    schema: dict[str, Any] = field(default_factory=dict)

    def get_parameters_dict(self) -> dict[str, Any]:
        return dict(self.schema)

    @property
    def fn_schema_str(self) -> str:
        return json.dumps(self.schema)
