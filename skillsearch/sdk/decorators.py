"""`@tool`, `@agent` and `@hook`. Each returns what it decorates, so that it can still be called and tested."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from skillsearch.errors import InputError
from skillsearch.sdk.registry import PythonSkillDefinition, as_list, get_registry
from skillsearch.sdk.runtime import PythonSkill
from skillsearch.sdk.schema import is_method, signature_schema
from skillsearch.tools.events import Event
from skillsearch.tools.registry import ToolSpec

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type[Any])


def tool(name: str | None = None, description: str | None = None) -> Callable[[F], F]:
    """Make a function a tool. The defaults are its name and docstring; the schema comes from its signature.

    A method of an `@agent` class is a tool for that skill alone.
    """
    if callable(name):
        raise InputError("write @tool(), with brackets")

    def register(function: F) -> F:
        text = description or inspect.getdoc(function) or ""
        spec = ToolSpec(name or function.__name__, text, signature_schema(function), function)
        if is_method(function):
            vars(function)["tool_spec"] = spec
        else:
            get_registry().tools.register(spec, replace=True)
        return function

    return register


def agent(
    name: str,
    description: str,
    tools: str | Iterable[str | Callable[..., Any]] | None = None,
    system_prompt: str = "",
    trigger_keywords: str | Iterable[str] | None = None,
    version: str = "1.0.0",
    max_iterations: int = 5,
) -> Callable[[C], C]:
    """Make a class with `async on_message(self, message: str) -> str` a skill. `max_iterations` caps its tool calls."""
    if not all(isinstance(text, str) and text.strip() for text in (name, description)) or not name.isprintable():
        raise InputError("@agent needs a name on one line, and a description")
    if not isinstance(max_iterations, int) or max_iterations < 0:
        raise InputError(f"max_iterations must be a whole number of 0 or more, not {max_iterations!r}")
    tool_names = [_tool_name(item) for item in as_list(tools)]
    settings = (tool_names, system_prompt, as_list(trigger_keywords), str(version), max_iterations)

    def register(cls: C) -> C:
        if not callable(getattr(cls, "on_message", None)):
            raise InputError(f"{cls.__name__} needs a method `async def on_message(self, message: str) -> str`")
        cls.definition = PythonSkillDefinition(name.strip(), description, *settings, cls)
        if not issubclass(cls, PythonSkill):
            cls.call_tool = PythonSkill.call_tool
        get_registry().agents = {**get_registry().agents, name.strip(): cls.definition}
        return cls

    return register


def hook(event: Event) -> Callable[[F], F]:
    """Call a function, sync or async, with one dict at each `routed`, `loaded` or `tool_called` event."""
    hooks = get_registry().hooks
    if event not in hooks:
        raise InputError(f"there is no event {event!r}; choose among {', '.join(hooks)}")

    def register(function: F) -> F:
        hooks[event].append(function)
        return function

    return register


def _tool_name(item: str | Callable[..., Any]) -> str:
    if isinstance(item, str):
        return item
    for spec in get_registry().tools:
        if spec.handler is item:
            return spec.name
    raise InputError(f"{item!r} is not a tool; give a tool's name, or a function that has @tool")
