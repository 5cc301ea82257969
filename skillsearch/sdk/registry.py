"""What the decorators of `skillsearch.sdk` have defined in this process, and the provider of those skills."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from skillsearch.errors import SkillFileError
from skillsearch.skill import Reading, Scan, Skill
from skillsearch.tools.events import hooks
from skillsearch.tools.registry import ToolRegistry, ToolSpec

if TYPE_CHECKING:
    import regex

PYTHON_SCOPE = "python"
# In these scripts no space marks where a word ends, so a keyword may touch its neighbours.
_SPACED_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"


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
            starts, ends = (regex.match(_SPACED_LETTER, end, regex.V1) for end in (word[0], word[-1]))
            return f"(?<!{_SPACED_LETTER})" * bool(starts) + regex.escape(word) + f"(?!{_SPACED_LETTER})" * bool(ends)

        words = filter(None, map(_fold, self.trigger_keywords))
        return regex.compile("|".join(map(whole, words)) or "(?!)", regex.V1)


class Registry:
    """What the decorators have defined. A definition replaces one of the same name, as when a notebook's cell reruns.

    Attributes:
        agents: The `@agent` skills, by name.
        tools: The `@tool` functions.
        hooks: The `@hook` functions, by event.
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
        self.agents, self.tools = {}, ToolRegistry()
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


def as_list(items: str | Iterable[Any] | None) -> list[Any]:
    """From a collection, or from text with commas."""
    return list(filter(None, map(str.strip, items.split(","))) if isinstance(items, str) else items or ())


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
