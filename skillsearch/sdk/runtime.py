"""Running an `@agent` class, and the tools that it may call."""

import inspect
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from skillsearch.errors import InputError
from skillsearch.sdk.registry import PythonSkillDefinition, get_registry
from skillsearch.tools.builtin.code import CODE_SKILLS
from skillsearch.tools.calling import run_async
from skillsearch.tools.registry import ToolRegistry, ToolSpec, error_result

_host_tools: ContextVar[tuple[ToolSpec, ...]] = ContextVar("host_tools", default=())  # of the router that runs a skill


class PythonSkill:
    """What `@agent` adds to a class. Inheriting from it is optional, and tells a type checker about `call_tool`."""

    definition: ClassVar[PythonSkillDefinition]

    async def call_tool(self, name: str, arguments: dict[str, Any] | None = None, /, **more: Any) -> dict[str, Any]:
        """Call one of the skill's `tools`.

        Args:
            name: The tool.
            arguments: Its arguments.
            **more: Its arguments, by keyword.

        Returns:
            What `ToolRegistry.call` returns.

        Raises:
            InputError: The skill does not list the tool, or has made `max_iterations` calls.
        """
        skill = self.definition
        if name not in skill.tools:
            raise InputError(f"the skill {skill.name!r} may not call {name!r}; its tools are {skill.tools}")
        self._tool_calls: int = getattr(self, "_tool_calls", 0) + 1
        if self._tool_calls > skill.max_iterations:
            raise InputError(f"the skill {skill.name!r} reached its limit of {skill.max_iterations} tool calls")
        known = (*CODE_SKILLS, *get_registry().tools, *_host_tools.get(), *_method_tools(self))
        tools = {spec.name: spec for spec in known}
        allowed = ToolRegistry(spec for spec in tools.values() if spec.name in skill.tools)
        return await allowed.call(name, {**(arguments or {}), **more})


def _method_tools(instance: object) -> Iterator[ToolSpec]:
    for _, method in inspect.getmembers(type(instance), inspect.isfunction):
        if spec := vars(method).get("tool_spec"):
            yield replace(spec, handler=partial(spec.handler, instance))


async def run_python_skill(
    definition: PythonSkillDefinition, message: str, host_tools: Iterable[ToolSpec]
) -> dict[str, Any]:
    """Answer one message with a new instance. A failure is `{"error": message}`."""
    token = _host_tools.set(tuple(host_tools))
    try:
        instance = await run_async(definition.agent_class)
        return {"final_output": await run_async(instance.on_message, message)}
    except Exception as error:
        return error_result(definition.name, error)
    finally:
        _host_tools.reset(token)
