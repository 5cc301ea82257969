"""Skills for pydantic-ai. A menu is one more part of the user's request, so the run's messages keep it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Skills
from skillsearch.integrations._conversation import Message, from_model, from_user, text_of
from skillsearch.routing.subagent import ProfileRunner
from skillsearch.routing.turns import BoundedDict
from skillsearch.skill import Skill
from skillsearch.tools.registry import ToolSpec

with needs_extra("pydantic-ai"):
    from pydantic_ai import Agent, DeferredToolRequests, RunContext, ToolDefinition
    from pydantic_ai.capabilities import Hooks
    from pydantic_ai.messages import (
        ModelMessage,
        ModelRequest,
        ModelResponse,
        TextContent,
        TextPart,
        ToolReturnPart,
        UserPromptPart,
    )

A = TypeVar("A", bound=Agent[Any, Any])


def install(
    agent: A,
    skill_dirs: Skills = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> A:
    """Give each run of `agent` a menu of the skills that fit, let the model load them, and return the same agent.

    For the other arguments, see `skillsearch.integrations`.
    """
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, options)
    bridge.check_names(name for toolset in agent.toolsets for name in getattr(toolset, "tools", ()))
    routing_ids: BoundedDict[str] = BoundedDict()  # by run

    def add_tool(spec: ToolSpec) -> None:
        def with_schema(context: RunContext[Any], definition: ToolDefinition) -> ToolDefinition:
            return replace(definition, parameters_json_schema=dict(spec.input_schema))

        @agent.tool(name=spec.name, description=spec.description, prepare=with_schema)
        async def invoke(context: RunContext[Any], /, **arguments: Any) -> str:
            return await bridge.acall(context, routing_ids.get(context.run_id) or context.run_id, spec.name, arguments)

    # Of what can be added to a built agent, only instructions run just before each request.
    @agent.instructions
    async def skills(context: RunContext[Any]) -> str | None:
        history: list[Any] = context.messages
        request = history[-1] if history else None
        if isinstance(request, ModelRequest) and not routing_ids.get(context.run_id):
            prepared = await bridge.aprepare([_read(message) for message in history], context)
            routing_ids.put(context.run_id, prepared.routing_id)
            for index, menu in prepared.restored.items():
                history[index] = replace(history[index], parts=[*history[index].parts, UserPromptPart(menu)])
            if prepared.menu:
                request.parts = [*request.parts, UserPromptPart(prepared.menu)]
        return bridge.line or None

    async def note_reply(
        context: RunContext[Any], /, *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        bridge.sent.note_reply(routing_ids.get(context.run_id), _read(response))
        return response

    def iterate(*args: Any, capabilities: Any = None, **settings: Any) -> Any:
        return own_iter(*args, capabilities=[*(capabilities or ()), hooks], **settings)

    # A built agent takes no more hooks, but each run does, and every run goes through `iter`.
    own_iter = agent.iter
    hooks: Hooks[Any] = Hooks(after_model_request=note_reply)
    vars(agent)["iter"] = iterate
    for spec in bridge.tools:
        add_tool(spec)
    return agent


class PydanticAIRunner(ProfileRunner[Agent[Any, Any]]):
    """Runs a forked skill as a new run of the profile's agent. Its tools get the working folder as their `deps`.

    For the arguments, see `skillsearch.routing.subagent.ProfileRunner`.
    """

    async def run(self, skill: Skill, arguments: str, profile: str, cwd: Path) -> dict[str, Any]:
        """See `ChildRunner.run`."""
        task = self.task(skill, arguments, cwd)
        result = await self.child(profile).run(task, instructions=lambda: skill.body, deps=cwd)
        if isinstance(result.output, DeferredToolRequests):
            return {"launch_run_id": result.run_id, "snapshot": {"status": "needs_approval"}}
        return {"launch_run_id": result.run_id, "final_output": str(result.output)}


def _read(message: ModelMessage) -> Message:
    if not isinstance(message, ModelRequest):
        text = "".join(part.content for part in message.parts if isinstance(part, TextPart))
        return from_model(text, "".join(getattr(part, "tool_call_id", "") for part in message.parts))
    items: list[object] = []
    for part in message.parts:
        if isinstance(part, UserPromptPart):
            items += [part.content] if isinstance(part.content, str) else part.content
    texts = [item.content if isinstance(item, TextContent) else item for item in items]
    read = from_user(texts) if texts else Message()
    if message.run_id:  # a run made it, so it has whatever menu it was given
        read = read._replace(menu=read.menu or "")
    return read._replace(results=text_of([part.content for part in message.parts if isinstance(part, ToolReturnPart)]))
