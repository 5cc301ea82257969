"""The source of a new Python skill."""

import re
from collections.abc import Iterable
from pathlib import Path

from skillsearch.errors import InputError
from skillsearch.sdk.runtime import as_list

MAX_STEM_CHARS = 40


def scaffold_agent(name: str, description: str, keywords: str | Iterable[str] | None = None) -> str:
    """The text of a runnable file to start from, which uses `@tool`, `@agent` and `@hook`.

    `keywords` are the trigger keywords: a list, or text with commas. For the other arguments, see `agent`.
    """
    if not (name.strip() and name.isprintable() and description.strip()):
        raise InputError("a skill needs a name on one line, and a description")
    words = re.findall("[a-z0-9]+", name[:MAX_STEM_CHARS].lower())
    stem = "".join(word.capitalize() for word in words).lstrip("0123456789")
    # The template takes the caller's text only through repr(), so no quote in it can end a string.
    template = Path(__file__).with_name("scaffold.txt").read_text("utf-8")
    return template.format(
        name=name,
        description=description,
        keywords=[str(keyword) for keyword in as_list(keywords)],
        tool_name="_".join([*words, "count_words"]),
        class_name=f"{stem or 'My'}Agent",
    )
