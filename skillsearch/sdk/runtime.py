"""What the decorators have defined in this process, how a service finds those skills, and how one is run."""

import hashlib
import inspect
import unicodedata
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

from skillsearch.errors import InputError, SkillFileError
from skillsearch.skill import Reading, Scan, Skill
from skillsearch.tools.calling import hooks, run_async
from skillsearch.tools.code_skills import CODE_SKILLS
from skillsearch.tools.registry import ToolRegistry, ToolSpec, error_result

if TYPE_CHECKING:
    import regex

PYTHON_SCOPE = "python"
# In these scripts no space marks where a word ends, so a keyword may touch its neighbours.
_SPACED_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"

_host_tools: ContextVar[tuple[ToolSpec, ...]] = ContextVar("host_tools", default=())  # of the router that runs a skill


@dataclass(frozen=True)
class PythonSkillDefinition:
    """The arguments that `@agent` was given, and the class that it decorated."""

    name: str
    description: str
    tools: list[str]
    system_prompt: str
    trigger_keywords: list[str]
    version: str
    max_iterations: int
    agent_class: type[Any]

    @cached_property
    def skill(self) -> Skill:
        """The skill as the index holds it."""
        shown = (self.name, self.description, self.system_prompt, self.trigger_keywords, self.version, self.tools)
        return Skill(
            self.name,
            self.description,
            self.system_prompt,
            tuple(self.trigger_keywords),
            scope=PYTHON_SCOPE,
            version=self.version,
            digest=hashlib.sha256(ascii(shown).encode()).hexdigest(),
            requires_tools=tuple(self.tools),
        )

    @cached_property
    def trigger(self) -> "regex.Pattern[str]":
        """Finds any trigger keyword, as a whole word or phrase, in case-folded text."""
        import regex

        def whole(word: str) -> str:
            before = f"(?<!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, word[0], regex.V1) else ""
            after = f"(?!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, word[-1], regex.V1) else ""
            return before + regex.escape(word) + after

        words = filter(None, map(_fold, self.trigger_keywords))
        return regex.compile("|".join(map(whole, words)) or "(?!)", regex.V1)


class Registry:
    """What the decorators have defined. A definition replaces one of the same name, as when a notebook's cell reruns.

    `agents` are the `@agent` skills by name, `tools` the `@tool` functions, and `hooks` the `@hook` ones by event.
    """

    def __init__(self) -> None:
        self.agents: dict[str, PythonSkillDefinition] = {}  # replaced, never changed, so threads read it without a lock
        self.tools = ToolRegistry()
        self.hooks = hooks

    def get_agent(self, name: str) -> PythonSkillDefinition | None:
        """The `@agent` skill called `name`, or None."""
        return self.agents.get(name)

    def get_tool(self, name: str) -> ToolSpec | None:
        """The `@tool` function called `name`, or None."""
        return self.tools.get(name)

    def triggered(self, query: str) -> list[str]:
        """The names of the skills that have a trigger keyword in `query`."""
        text = _fold(query) if self.agents else ""
        return [name for name, definition in self.agents.items() if definition.trigger.search(text)]

    def clear(self) -> None:
        """Forget every definition. For tests."""
        self.agents = {}
        self.tools = ToolRegistry()
        for listeners in self.hooks.values():
            listeners.clear()


_registry = Registry()


def get_registry() -> Registry:
    """The one registry of this process."""
    return _registry


class PythonProvider:
    """The `@agent` classes."""

    def scan(self) -> Scan:
        return Scan({name: definition.skill.digest for name, definition in _registry.agents.items()})

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        definition = _registry.get_agent(location)
        if definition is None:
            raise SkillFileError("it is no longer defined")
        return None if definition.skill.digest == unless else Reading(definition.skill, definition.skill.digest)

    def change_token(self) -> object:
        return _registry.agents


class PythonSkill:
    """What `@agent` adds to a class. Inheriting from it is optional, and tells a type checker about `call_tool`."""

    definition: ClassVar[PythonSkillDefinition]

    async def call_tool(self, name: str, arguments: dict[str, Any] | None = None, /, **more: Any) -> dict[str, Any]:
        """Call the tool `name`, one of the skill's `tools`, with a dict or by keyword. See `ToolRegistry.call`.

        A tool that the skill does not list, or a call past `max_iterations`, is an `InputError`.
        """
        skill = self.definition
        if name not in skill.tools:
            raise InputError(f"the skill {skill.name!r} may not call {name!r}; its tools are {skill.tools}")
        self._tool_calls: int = getattr(self, "_tool_calls", 0) + 1
        if self._tool_calls > skill.max_iterations:
            raise InputError(f"the skill {skill.name!r} reached its limit of {skill.max_iterations} tool calls")
        tools = {spec.name: spec for spec in (*CODE_SKILLS, *_registry.tools, *_host_tools.get())}
        for _, method in inspect.getmembers(type(self), inspect.isfunction):
            spec = vars(method).get("tool_spec")
            if spec:
                tools[spec.name] = replace(spec, handler=partial(spec.handler, self))
        allowed = ToolRegistry(spec for spec in tools.values() if spec.name in skill.tools)
        return await allowed.call(name, {**(arguments or {}), **more})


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


def as_list(items: str | Iterable[Any] | None) -> list[Any]:
    """From a collection, or from text with commas."""
    if isinstance(items, str):
        return [item.strip() for item in items.split(",") if item.strip()]
    return list(items or ())


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
