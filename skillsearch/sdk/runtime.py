"""Running an `@agent` class, and the tools that it may call."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

from skillsearch.errors import InputError
from skillsearch.sdk.registry import PythonSkillDefinition, get_registry
from skillsearch.tools.builtin.code import CODE_SKILLS
from skillsearch.tools.calling import run_async
from skillsearch.tools.registry import ToolRegistry, ToolSpec, error_result


class PythonSkill:
    """What `@agent` adds to a class. Inherit from it for the sake of a type checker. One instance, one message."""

    definition: ClassVar[PythonSkillDefinition]

    async def call_tool(self, name: str, arguments: dict[str, Any] | None = None, /, **more: Any) -> dict[str, Any]:
        """Call one of the skill's `tools`. Any other, or a call past `max_iterations`, raises `InputError`."""
        skill, state = self.definition, vars(self)
        if name not in skill.tools:
            raise InputError(f"the skill {skill.name!r} may not call {name!r}; its tools are {skill.tools}")
        state["_tool_calls"] = state.get("_tool_calls", 0) + 1
        if state["_tool_calls"] > skill.max_iterations:
            raise InputError(f"the skill {skill.name!r} reached its limit of {skill.max_iterations} tool calls")
        known = (*CODE_SKILLS, *get_registry().tools, *state.get("_host_tools", ()), *_method_tools(self))
        tools = {spec.name: spec for spec in known}
        allowed = ToolRegistry(spec for spec in tools.values() if spec.name in skill.tools)
        return await allowed.call(name, {**(arguments or {}), **more})


def _method_tools(instance: object) -> Iterator[ToolSpec]:
    for name, method in inspect.getmembers(type(instance), inspect.isfunction):
        if spec := vars(method).get("tool_spec"):
            yield replace(spec, handler=getattr(instance, name))


async def run_python_skill(
    definition: PythonSkillDefinition, message: str, host_tools: Iterable[ToolSpec]
) -> dict[str, Any]:
    try:
        instance = await run_async(definition.agent_class)
        vars(instance)["_host_tools"] = list(host_tools)
        return {"final_output": await run_async(instance.on_message, message)}
    except Exception as error:
        return error_result(definition.name, error)
