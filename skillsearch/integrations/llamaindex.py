"""Skills for LlamaIndex's workflow agents."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Routed, SkillDirs
from skillsearch.tools.registry import ToolSpec

with needs_extra("llamaindex"):
    from llama_index.core.agent.workflow import AgentOutput, AgentWorkflow, BaseWorkflowAgent, FunctionAgent
    from llama_index.core.llms import ChatMessage
    from llama_index.core.tools import FunctionTool, ToolMetadata
    from llama_index.core.workflow import Context

A = TypeVar("A", bound=BaseWorkflowAgent | AgentWorkflow)


def install(
    agent: A,
    skill_dirs: SkillDirs = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> A:
    """Give `agent`, or each agent of a workflow, a menu for each run, and `load_skill`. Returns the same object."""
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, **options)
    members: list[Any] = list(agent.agents.values()) if isinstance(agent, AgentWorkflow) else [agent]
    bridge.check_names(tool.metadata.name for member in members for tool in member.tools or ())
    for member in members:
        _equip(member, bridge, f"skill_turn_{members[0].name}")
    return agent


def _equip(agent: BaseWorkflowAgent, bridge: Bridge, key: str) -> None:
    """The turn is kept in the run's context under `key`, as the request, the routing id and the menu."""
    own_step = agent.take_step

    async def routed(ctx: Context, is_new: bool = False) -> Routed:
        query = await ctx.store.get("user_msg_str", default="")
        known = await ctx.store.get(key, default=None)
        if is_new or not known or known[0] != query:
            await ctx.store.set(key, known := [query, *await bridge.aroute(query)])
        return Routed(*known[1:])

    async def take_step(ctx: Context, llm_input: list[ChatMessage], tools: Sequence[Any], memory: Any) -> AgentOutput:
        turn = await routed(ctx, is_new=not await ctx.store.get("num_iterations", default=0))
        return await own_step(ctx, _with_menu(agent, llm_input, turn) if turn.prompt else llm_input, tools, memory)

    def function_tool(spec: ToolSpec) -> FunctionTool:
        async def invoke(ctx: Context, **arguments: Any) -> str:
            return await bridge.acall((await routed(ctx)).routing_id, spec.name, arguments)

        metadata = _Metadata(spec.description, spec.name, fn_schema=None, schema=dict(spec.input_schema))
        return FunctionTool(async_fn=invoke, metadata=metadata)

    agent.tools = [*(agent.tools or ()), *map(function_tool, bridge.tools)]
    # LlamaIndex has no hook before a model call, so this one agent gets a step of its own; its class is untouched.
    vars(agent)["take_step"] = take_step


def _with_menu(agent: BaseWorkflowAgent, messages: list[ChatMessage], turn: Routed) -> list[ChatMessage]:
    has_system = messages[0].role == "system"
    first = messages[0] if has_system else ChatMessage(role="system", blocks=[])
    if isinstance(agent, FunctionAgent):
        menu = ChatMessage(role="system", content="\n\n" * has_system + turn.prompt)
        return [first.model_copy(update={"blocks": [*first.blocks, *menu.blocks]}), *messages[has_system:]]
    # The other kinds replace the first system message with their own.
    return [first, ChatMessage(role="system", content=turn.prompt), *messages[has_system:]]


@dataclass
class _Metadata(ToolMetadata):
    """Takes a JSON schema, where its base wants a pydantic class."""

    schema: dict[str, Any] = field(default_factory=dict)

    def get_parameters_dict(self) -> dict[str, Any]:
        return dict(self.schema)

    @property
    def fn_schema_str(self) -> str:
        return json.dumps(self.schema)
