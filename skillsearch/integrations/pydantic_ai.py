"""Skills for pydantic-ai."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Routed, SkillDirs, text_of
from skillsearch.routing.subagent import ProfileRunner
from skillsearch.routing.turns import BoundedDict
from skillsearch.skill import Skill
from skillsearch.tools.registry import ToolSpec

with needs_extra("pydantic-ai"):
    from pydantic_ai import Agent, DeferredToolRequests, RunContext, ToolDefinition
    from pydantic_ai.messages import TextContent, UserPromptPart

A = TypeVar("A", bound=Agent[Any, Any])


def install(
    agent: A,
    skill_dirs: SkillDirs = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> A:
    """Give `agent` a menu for each run, and `load_skill`. Returns the same agent."""
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, **options)
    bridge.check_names(name for toolset in agent.toolsets for name in getattr(toolset, "tools", ()))
    runs: BoundedDict[Routed] = BoundedDict()

    async def routed(context: RunContext[Any]) -> Routed:
        return runs.get(context.run_id) or runs.put(context.run_id, await bridge.aroute(_request(context)))

    def add_tool(spec: ToolSpec) -> None:
        def with_schema(context: RunContext[Any], definition: ToolDefinition) -> ToolDefinition:
            return replace(definition, parameters_json_schema=dict(spec.input_schema))

        @agent.tool(name=spec.name, description=spec.description, prepare=with_schema)
        async def invoke(context: RunContext[Any], /, **arguments: Any) -> str:
            return await bridge.acall((await routed(context)).routing_id, spec.name, arguments)

    @agent.instructions
    async def skill_menu(context: RunContext[Any]) -> str | None:
        return (await routed(context)).prompt or None

    for spec in bridge.tools:
        add_tool(spec)
    return agent


class PydanticAIRunner(ProfileRunner[Agent[Any, Any]]):
    """Runs a forked skill as a new run of the profile's agent. Its tools get the working folder as their `deps`."""

    async def run(self, skill: Skill, arguments: str, profile: str, cwd: Path) -> dict[str, Any]:
        result = await self.child(profile).run(self.task(arguments, cwd), instructions=lambda: skill.body, deps=cwd)
        if isinstance(result.output, DeferredToolRequests):
            return {"launch_run_id": result.run_id, "snapshot": {"status": "needs_approval"}}
        return {"launch_run_id": result.run_id, "final_output": str(result.output)}


def _request(context: RunContext[Any]) -> str:
    parts = (part for message in reversed(context.messages) for part in reversed(message.parts))
    prompt = context.prompt or next((part.content for part in parts if isinstance(part, UserPromptPart)), "")
    items = [prompt] if isinstance(prompt, str) else prompt
    return text_of([item.content if isinstance(item, TextContent) else item for item in items])
