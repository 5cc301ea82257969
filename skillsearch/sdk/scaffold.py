"""The source of a new Python skill."""

import re
from collections.abc import Iterable

from skillsearch.errors import InputError
from skillsearch.sdk.runtime import as_list

# The caller's text goes in only through repr(), so no quote in it can end a string.
TEMPLATE = '''"""A skill written in Python. Import this module before routing, or run it to try the skill."""

import asyncio
import logging
import sys
from typing import Any

from skillsearch.sdk import PythonSkill, agent, hook, tool


@tool({tool_name!r}, "Count the words in a text.")
def count_words(text: str) -> int:
    return len(text.split())


@agent(
    name={name!r},
    description={description!r},
    tools=[{tool_name!r}],
    system_prompt={description!r},
    trigger_keywords={keywords!r},
    version="0.1.0",
)
class {class_name}(PythonSkill):
    async def on_message(self, message: str) -> str:
        counted = await self.call_tool({tool_name!r}, text=message)
        return f"Words in the message: {{counted['result']}}"


@hook("tool_called")
def log_call(event: dict[str, Any]) -> None:
    logging.getLogger(__name__).info("called %s", event["tool"])


if __name__ == "__main__":
    print(asyncio.run({class_name}().on_message(" ".join(sys.argv[1:]) or "Hello there")))
'''
MAX_STEM_CHARS = 40


def scaffold_agent(name: str, description: str, keywords: str | Iterable[str] | None = None) -> str:
    """The text of a runnable file to start from, which uses `@tool`, `@agent` and `@hook`.

    `keywords` are the trigger keywords: a list, or text with commas. For the other arguments, see `agent`.
    """
    if not (name.strip() and name.isprintable() and description.strip()):
        raise InputError("a skill needs a name on one line, and a description")
    words = re.findall("[a-z0-9]+", name[:MAX_STEM_CHARS].lower())
    stem = "".join(word.capitalize() for word in words).lstrip("0123456789")
    return TEMPLATE.format(
        name=name,
        description=description,
        keywords=[str(keyword) for keyword in as_list(keywords)],
        tool_name="_".join([*words, "count_words"]),
        class_name=f"{stem or 'My'}Agent",
    )
