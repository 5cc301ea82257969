"""Keeps a tool's result under the hosts' limit of 25,000 tokens, whatever the skills hold."""

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillsearch.tools.registry import ToolRegistry

MAX_RESULT_BYTES = 64_000  # under the limit at one token for each Chinese character, or for 2.6 others
MAX_FIELD_CHARS = 1024
MAX_LABELS = 50
# For each field that can be asked for in parts: the argument that sets its size, and how to get the rest.
PARTS = {
    "body": ("max_chars", None),
    "items": ("limit", "To list on, call again with `next_cursor` as `cursor`."),
    "results": ("top_k", "Weaker matches were left out to fit the output limit. To see others, narrow the query."),
}
CLIPPED = "Long fields were cut to fit the output limit."

Result = dict[str, Any]


async def call_within_limit(tools: "ToolRegistry", name: str, arguments: Result) -> tuple[Result, str]:
    """The result and its JSON text. One that is too large has its long fields cut, then is asked for in part."""
    result = await tools.call(name, arguments)
    data, hint, spec = _encode(result), None, tools.get(name)
    while len(data) > MAX_RESULT_BYTES or hint:
        notes = filter(None, [result.get("note"), hint, (clipped := _clip(result)) != result and CLIPPED])
        data = _encode(clipped | {"note": " ".join(notes)})
        if len(data) <= MAX_RESULT_BYTES:
            break
        part = next((part for part in PARTS if len(result.get(part) or ()) > 1), None)
        if not (part and spec and spec.metadata.get("read_only")):
            data = _encode({"error": f"the result of {name} is over {MAX_RESULT_BYTES:,} bytes; ask for less"})
            break
        size, hint = PARTS[part]
        result = await tools.call(name, arguments | {size: len(result[part]) // 2})
        data = _encode(result)
    return json.loads(data), data.decode()


def _encode(result: Result) -> bytes:
    # A path that is not UTF-8 holds surrogates, which the transport cannot send.
    return json.dumps(result, ensure_ascii=False, default=str).encode(errors="replace")


def _clip(value: Any, field: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _clip(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_clip(item) for item in (value if field in PARTS else value[:MAX_LABELS])]
    is_long = isinstance(value, str) and len(value) > MAX_FIELD_CHARS and field not in (*PARTS, "path")
    return f"{value[:MAX_FIELD_CHARS]}…" if is_long else value
