"""The knowledge tools, through which a model searches, reads and lists the skills of a view."""

from typing import Any

from skillsearch.tools.output_limits import limit_result, limit_text, limited
from skillsearch.tools.registry import READ_ONLY, ToolSpec, object_schema
from skillsearch.view import DEFAULT_TOP_K, PAGE_SIZE, SkillView

MAX_TEXT_CHARS = 20_000
MAX_TOP_K = 50
KNOWLEDGE_TOOLS = ("skill_search", "skill_get", "skill_list")
METADATA = {**READ_ONLY, "family": "knowledge"}

QUERY = {"type": "string", "description": "The task, in plain words and in any language."}
SKILL_NAME = {"type": "string", "description": "The skill's exact name."}
FILE = {"type": ["string", "null"], "description": "A file that the skill bundles, to read instead."}
OFFSET = {"type": "integer", "minimum": 0, "description": "Where to read on, after a cut."}
CURSOR = {"type": ["string", "null"], "description": "The `next_cursor` of the page before."}


def knowledge_tools(view: SkillView) -> list[ToolSpec]:
    """`skill_search`, `skill_get` and `skill_list` over `view`, with their results escaped and limited in size."""

    def skill_get(name: str, file: str | None = None, offset: int = 0, max_chars: int | None = None) -> dict[str, Any]:
        found = view.skill_get(name, file or None)
        if not found["found"]:
            return limit_result(found)
        length = min(max_chars or MAX_TEXT_CHARS, MAX_TEXT_CHARS)
        return limit_text(found, offset, length, exact=length == max_chars)

    top_k = {"type": "integer", "minimum": 1, "maximum": MAX_TOP_K, "default": DEFAULT_TOP_K}
    min_score = {"type": "number", "minimum": 0, "maximum": 1, "description": "Replaces the default score floor."}
    max_chars = {"type": "integer", "minimum": 1, "description": f"At most {MAX_TEXT_CHARS}, the default."}
    limit = {"type": "integer", "minimum": 1, "default": PAGE_SIZE}
    search = ToolSpec(
        "skill_search",
        "Find the skills (written procedures) that fit a task, best first. Search before you start a task, "
        "then read the best match with skill_get. No results means that no skill fits.",
        object_schema({"query": QUERY}, {"top_k": top_k, "min_score": min_score}),
        view.skill_search,
        METADATA,
    )
    get = ToolSpec(
        "skill_get",
        "Read a skill's instructions, or one of the `files` that it bundles. "
        "Long text is cut: pass `next_offset` as `offset` to read on.",
        object_schema({"name": SKILL_NAME}, {"file": FILE, "offset": OFFSET, "max_chars": max_chars}),
        skill_get,
        METADATA,
    )
    listing = ToolSpec(
        "skill_list",
        "List the skills by name, a page at a time. To find one for a task, use skill_search instead.",
        object_schema({}, {"cursor": CURSOR, "limit": limit}),
        view.skill_list,
        METADATA,
    )
    return [limited(search), get, limited(listing)]
