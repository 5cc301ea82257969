"""The `UserPromptSubmit` hook: from the host's event to the lines that it adds to the prompt."""

import json
import re
from typing import TYPE_CHECKING, NamedTuple

from skillsearch.errors import InputError

if TYPE_CHECKING:
    from skillsearch.skill import Skill
    from skillsearch.view import SkillView

EVENT = "UserPromptSubmit"
MAX_SKILLS = 3
MAX_CONTEXT_CHARS = 10_000  # as JavaScript counts them
MAX_DESCRIPTION_CHARS = 1024
HEADING = "These skills may fit the request. If one does, use it: invoke it by name, or read its file and follow it."
FORK_ONLY = "runs only in a child agent: invoke it by name, and do not read its file"

_SLASH_COMMAND = re.compile(r"/[^\s/]*+(?!/)")  # not a path such as /home/me/report.csv
_TAG_START = re.compile(r"<(?=\s*+/|[^\W\d]|[|!?])")


class Event(NamedTuple):
    prompt: str  # empty when it calls for no search
    cwd: str | None


def read_event(data: bytes) -> Event:
    try:
        event = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
        prompt, cwd = event["prompt"].strip(), event.get("cwd")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError('the hook reads JSON from stdin, such as {"prompt": "review this", "cwd": "."}') from error
    return Event("" if _SLASH_COMMAND.match(prompt) else prompt, cwd if isinstance(cwd, str) and cwd else None)


def suggest(view: "SkillView", prompt: str) -> str:
    """The hook's output: JSON, or nothing if no skill fits."""
    from skillsearch.view import fit_query

    visible, context = view.visible, HEADING
    for hit in view.skill_search(fit_query(prompt), MAX_SKILLS)["results"]:
        longer = f"{context}\n{_line(skill)}" if (skill := visible.get(hit["name"])) else context
        if len(longer.encode("utf-16-le")) <= 2 * MAX_CONTEXT_CHARS:
            context = longer
    output = {"hookSpecificOutput": {"hookEventName": EVENT, "additionalContext": context}}
    return "" if context == HEADING else json.dumps(output)


def _line(skill: "Skill") -> str:
    """One line with no tags, so that a skill cannot pose as the host or as another part of the prompt."""
    description = " ".join(skill.description.split())
    if len(description) > MAX_DESCRIPTION_CHARS:
        description = f"{description[:MAX_DESCRIPTION_CHARS]}…"
    line = f"- {skill.name}: {description} ({FORK_ONLY if skill.fork else skill.path})"
    return _TAG_START.sub("&lt;", "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line))
