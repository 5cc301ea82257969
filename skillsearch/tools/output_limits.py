"""The size limit of a tool's result, and how a larger one is shortened."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skillsearch.render import MAX_DESCRIPTION_CHARS, escape_tags, summary
from skillsearch.tools.paging import Pager
from skillsearch.tools.registry import ToolSpec

# Codex, the strictest host, cuts a result at about 10,000 tokens, and Chinese takes a token for every three bytes.
MAX_RESULT_BYTES = 30_000
MAX_LABEL_BYTES = 6000  # for one list of short strings, such as keywords or files
NOTE_BYTES = 2500  # kept free for the note, with its list of sections
ROOM_BYTES = MAX_RESULT_BYTES - NOTE_BYTES

CLIPPED = "Long fields were cut."
SHORTENED = {
    "items": "To list on, call again with `next_cursor` as `cursor`.",
    "results": "Weaker matches were left out to fit the output limit.",
    "sources": "More sources were left out to fit the output limit.",
}

# A tool's result as the text that a model gets. json.dumps would build an encoder each time.
to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def limited(spec: ToolSpec) -> ToolSpec:
    """The same tool, with `limit_result` applied to what its sync handler returns."""
    return replace(spec, handler=lambda **arguments: limit_result(spec.handler(**arguments)))


def limit_result(result: Mapping[str, Any]) -> dict[str, Any]:
    """Escape every string, clip long fields, and drop the last rows until the JSON fits. `note` says what was cut."""
    notes = dict.fromkeys(filter(None, [result.get("note")]))
    field = next((field for field in SHORTENED if result.get(field)), None)
    shown: dict[str, Any] = _clip({**result, field: []} if field else result, notes)
    room = ROOM_BYTES - _size(shown)
    if field:
        for row in result[field]:
            clipped = _clip(row, notes)
            room -= _size(clipped) + 2
            if room < 0 and shown[field]:
                break
            shown[field].append(clipped)
        if len(shown[field]) < len(result[field]):
            notes[SHORTENED[field]] = None
            if field == "items":
                shown["next_cursor"] = shown[field][-1]["name"]
            elif "count" in shown:
                shown["count"] = len(shown[field])
    if room < 0 and _size(shown) > ROOM_BYTES:
        return {"error": f"the result is over {MAX_RESULT_BYTES:,} bytes; ask for less"}
    return shown | {"note": " ".join(notes)} if notes else shown


def limit_text(found: Mapping[str, Any], offset: int, max_chars: int, exact: bool) -> dict[str, Any]:
    """`limit_result` for `skill_get`: the part of `body` from `offset`, and how to read on.

    With `exact`, the caller chose `max_chars`, so the cut is not moved back to the end of a section.
    """
    pager = Pager(found["body"], offset, found.get("file"))
    shown = limit_result({**found, "body": ""})
    length = pager.fitting_chars(max_chars, ROOM_BYTES - _size(shown), lambda chars: _size(pager.page(offset + chars)))
    end = offset + length if exact and length == max_chars else pager.cut_point(length)
    shown["body"] = pager.page(end)
    if end < len(found["body"]):
        cut = f"The text was cut. {pager.remaining(end)}To read on, call skill_get again with offset={end}."
        shown |= {"next_offset": end, "note": " ".join(filter(None, [shown.get("note"), cut]))}
    return shown


def _clip(value: Any, notes: dict[str, None], field: str = "") -> Any:
    if isinstance(value, str):
        if field in ("path", "folder"):
            return escape_tags(value)
        shown = escape_tags(value[: MAX_DESCRIPTION_CHARS + 1])
        if len(shown) <= MAX_DESCRIPTION_CHARS:
            return shown
        notes[CLIPPED] = None
        return summary(value)
    if isinstance(value, Mapping):
        return {key: _clip(item, notes, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = []
        room = MAX_LABEL_BYTES
        for item in value:
            clipped = _clip(item, notes)
            room -= _size(clipped) + 2
            if room < 0:
                notes[CLIPPED] = None
                break
            items.append(clipped)
        return items
    return value


def _size(value: object) -> int:
    return len(to_json(value).encode())
