"""The three tools through which a model searches, reads and lists the skills of a view."""

import json
from itertools import accumulate, takewhile
from typing import Any

from skillsearch.results import ListResult
from skillsearch.tools.registry import READ_ONLY, ToolSpec, object_schema
from skillsearch.view import DEFAULT_TOP_K, PAGE_SIZE, SkillView

# Hosts cut a tool's output at 25,000 tokens, and Chinese text can take a token for each character.
MAX_TEXT_CHARS = 20_000
MAX_PAGE_BYTES = 60_000
MAX_TOP_K = 50
METADATA = {**READ_ONLY, "family": "knowledge"}

SKILL_NAME = {"type": "string", "description": "The skill's exact name."}
FILE = {"type": ["string", "null"], "description": "A file that the skill bundles, to read instead."}
OFFSET = {"type": "integer", "minimum": 0, "description": "Where to read on, after a cut."}
CURSOR = {"type": ["string", "null"], "description": "The `next_cursor` of the page before."}

_to_json = json.JSONEncoder(ensure_ascii=False).encode  # json.dumps would build an encoder for each item


def list_page(view: SkillView, cursor: str | None = None, limit: int = PAGE_SIZE) -> ListResult:
    """A page of `skill_list`, ended early if its descriptions are long."""
    page = view.skill_list(cursor, limit)
    sizes = accumulate(len(_to_json(item).encode(errors="replace")) for item in page["items"])
    fitting = max(1, len(list(takewhile(lambda size: size <= MAX_PAGE_BYTES, sizes))))
    return page if fitting >= len(page["items"]) else view.skill_list(cursor, fitting)


def knowledge_tools(view: SkillView) -> list[ToolSpec]:
    def skill_get(
        name: str, file: str | None = None, offset: int = 0, max_chars: int = MAX_TEXT_CHARS
    ) -> dict[str, Any]:
        result: dict[str, Any] = {**view.skill_get(name, file or None, offset, min(max_chars, MAX_TEXT_CHARS))}
        if "next_offset" in result:
            result["note"] = f"The text was cut. To read on, call skill_get again with offset={result['next_offset']}."
        return result

    query = {"type": "string", "description": "The task, in plain words and in any language."}
    top_k = {"type": "integer", "minimum": 1, "maximum": MAX_TOP_K, "default": DEFAULT_TOP_K}
    min_score = {"type": "number", "minimum": 0, "maximum": 1, "description": "Replaces the default score floor."}
    max_chars = {"type": "integer", "minimum": 1, "description": f"At most {MAX_TEXT_CHARS}, the default."}
    limit = {"type": "integer", "minimum": 1, "default": PAGE_SIZE}
    return [
        ToolSpec(
            "skill_search",
            "Find the skills (written procedures) that fit a task, best first. Search before you start a task, "
            "then read the best match with skill_get. No results means that no skill fits.",
            object_schema({"query": query}, {"top_k": top_k, "min_score": min_score}),
            view.skill_search,
            METADATA,
        ),
        ToolSpec(
            "skill_get",
            "Read a skill's instructions, or one of the `files` that it bundles. "
            "Long text is cut: pass `next_offset` as `offset` to read on.",
            object_schema({"name": SKILL_NAME}, {"file": FILE, "offset": OFFSET, "max_chars": max_chars}),
            skill_get,
            METADATA,
        ),
        ToolSpec(
            "skill_list",
            "List the skills by name, a page at a time. To find one for a task, use skill_search instead.",
            object_schema({}, {"cursor": CURSOR, "limit": limit}),
            lambda **paging: list_page(view, **paging),
            METADATA,
        ),
    ]
