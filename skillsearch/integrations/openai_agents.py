"""Skills for the OpenAI Agents SDK."""

import inspect
from pathlib import Path
from typing import Any, TypeVar

from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Routed, SkillDirs, text_of
from skillsearch.routing.subagent import ProfileRunner
from skillsearch.routing.turns import BoundedDict
from skillsearch.skill import Skill
from skillsearch.tools.registry import ToolSpec

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, RunContextWrapper, Runner

T = TypeVar("T")


def install(
    agent: Agent[T],
    skill_dirs: SkillDirs = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> Agent[T]:
    """Give `agent` a menu for each run, and `load_skill`. Returns the same agent."""
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, **options)
    bridge.check_names(tool.name for tool in agent.tools)
    # A run's contexts share only their `usage`. It is kept with the turn, so that its id is not given to another's.
    runs: BoundedDict[tuple[Routed, object]] = BoundedDict()
    stable = agent.instructions

    async def routed(context: RunContextWrapper[T]) -> Routed:
        said = (text_of(item.get("content")) for item in reversed(context.turn_input) if item.get("role") == "user")
        query = next(said, "")
        key = (id(context.usage), hash(query))
        return (runs.get(key) or runs.put(key, (await bridge.aroute(query), context.usage)))[0]

    def function_tool(spec: ToolSpec) -> FunctionTool:
        async def invoke(context: RunContextWrapper[T], arguments: str) -> str:
            return await bridge.acall((await routed(context)).routing_id, spec.name, arguments)

        return FunctionTool(spec.name, spec.description, dict(spec.input_schema), invoke, strict_json_schema=False)

    async def instructions(context: RunContextWrapper[T], running: Agent[T]) -> str:
        return (await routed(context)).after(await _resolve(stable, context, running))

    agent.instructions = instructions
    agent.tools = [*agent.tools, *map(function_tool, bridge.tools)]
    return agent


class OpenAIAgentsRunner(ProfileRunner[Agent[Any]]):
    """Runs a forked skill on a clone of the profile's agent. Its tools get the working folder as their context."""

    async def run(self, skill: Skill, arguments: str, profile: str, cwd: Path) -> dict[str, Any]:
        parent = self.child(profile)

        async def instructions(context: RunContextWrapper[Any], running: Agent[Any]) -> str:
            return "\n\n".join(filter(None, [await _resolve(parent.instructions, context, running), skill.body]))

        result = await Runner.run(parent.clone(instructions=instructions), self.task(arguments, cwd), context=cwd)
        if result.interruptions:
            return {"snapshot": {"status": "needs_approval"}}
        return {"final_output": str(result.final_output)}


async def _resolve(instructions: Any, context: RunContextWrapper[T], agent: Agent[T]) -> str | None:
    text: Any = instructions(context, agent) if callable(instructions) else instructions
    resolved: str | None = await text if inspect.isawaitable(text) else text
    return resolved
