"""Fitting skills' text into a model's context: where to cut long text, and the size limit of a tool's result."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from typing import Any

from skillsearch.render import MAX_DESCRIPTION_CHARS, escape_tags, reveal, summary
from skillsearch.tools.registry import ToolSpec

# Codex, the strictest host, cuts a result at about 10,000 tokens, and Chinese takes a token for every three bytes.
MAX_RESULT_BYTES = 30_000
MAX_LABEL_BYTES = 6000  # for one list of short strings, such as keywords or files
NOTE_BYTES = 2500  # kept free for the note, with its list of sections
MAX_NAMED_SECTIONS = 12
MAX_TITLE_CHARS = 40

CLIPPED = "Long fields were cut."
SHORTENED = {
    "items": "To list on, call again with `next_cursor` as `cursor`.",
    "results": "Weaker matches were left out to fit the output limit.",
    "sources": "More sources were left out to fit the output limit.",
}

_FENCE_OR_HEADING = re.compile(r"^(?:[ \t]*+(`{3,}+|~{3,}+)(.*)|(#{1,6})[ \t]++(\S.*))", re.MULTILINE)
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode  # json.dumps would build an encoder each time


def to_json(result: object) -> str:
    """A tool's result as the text that a model gets."""
    return _encode(result)


def limited(spec: ToolSpec) -> ToolSpec:
    """The same tool, with `limit_result` applied to what its sync handler returns."""
    return replace(spec, handler=lambda **arguments: limit_result(spec.handler(**arguments)))


def limit_result(result: Mapping[str, Any]) -> dict[str, Any]:
    """Escape every string, clip long fields, and drop the last rows until the JSON fits. `note` says what was cut."""
    notes = dict.fromkeys(filter(None, [result.get("note")]))
    field = next((field for field in SHORTENED if result.get(field)), None)
    shown: dict[str, Any] = _clip({**result, field: []} if field else result, notes)
    room = MAX_RESULT_BYTES - NOTE_BYTES - _size(shown)
    if field:
        rows = result[field]
        for row in rows:
            room -= _size(clipped := _clip(row, notes)) + 2
            if room < 0 and shown[field]:
                break
            shown[field].append(clipped)
        if len(shown[field]) < len(rows):
            notes[SHORTENED[field]] = None
            if field == "items":
                shown["next_cursor"] = shown[field][-1]["name"]
            elif "count" in shown:
                shown["count"] = len(shown[field])
    if room < 0 and _size(shown) > MAX_RESULT_BYTES - NOTE_BYTES:
        return {"error": f"the result is over {MAX_RESULT_BYTES:,} bytes; ask for less"}
    return shown | {"note": " ".join(notes)} if notes else shown


def limit_text(found: Mapping[str, Any], offset: int, max_chars: int, exact: bool) -> dict[str, Any]:
    """`limit_result` for `skill_get`: the part of `body` from `offset`, and how to read on.

    With `exact`, the caller chose `max_chars`, so the cut is not moved back to the end of a section.
    """
    text, shown = found["body"], limit_result({**found, "body": ""})
    room = MAX_RESULT_BYTES - NOTE_BYTES - _size(shown)
    length = fitting_chars(text[offset : offset + max_chars], room, lambda part: _size(reveal(part)))
    starts = sections(text, found.get("file"))
    end = offset + length if exact and length == max_chars else cut_point(text, offset, length, starts)
    shown["body"] = reveal(text[offset:end])
    if end < len(text):
        cut = f"The text was cut. {remaining(starts, end)}To read on, call skill_get again with offset={end}."
        shown |= {"next_offset": end, "note": " ".join(filter(None, [shown.get("note"), cut]))}
    return shown


def fitting_chars(text: str, room: float, measure: Callable[[str], float]) -> int:
    """The length of the longest start of `text` that `measure` puts at `room` or less."""
    if measure(text) <= room:
        return len(text)
    return bisect_right(range(1, len(text) + 1), room, key=lambda length: measure(text[:length]))


Section = tuple[int, int, str]  # where its heading starts, the heading's level, and its title


def sections(text: str, file: str | None = None) -> list[Section]:
    """The headings of a body or of a bundled Markdown `file`. A `#` line in a code block is not one."""
    return list(_headings(text)) if not file or file.lower().endswith((".md", ".markdown", ".mdx")) else []


def _headings(text: str) -> Iterator[Section]:
    fence = ""
    for match in _FENCE_OR_HEADING.finditer(text):
        marks, info, level, title = match.groups()
        if not fence and marks:
            fence = "" if marks[0] == "`" and "`" in info else marks  # ```code``` on one line opens nothing
        elif marks:
            fence = "" if marks.startswith(fence) and not info.strip() else fence
        elif not fence:
            yield match.start(), len(level), title


def cut_point(text: str, start: int, length: int, starts: Sequence[Section]) -> int:
    """Where to end a part of at most `length` characters.

    That is before a heading. Inside a section too long for any part, it is after a paragraph, a line or a word.
    """
    end = start + length
    if end >= len(text):
        return len(text)
    half = start + length // 2
    last = max((place for place, _, _ in starts if place <= end), default=0)
    following = min((place for place, _, _ in starts if place > end), default=len(text))
    if last > half or (last > start and following - last <= length):
        return last
    for gap in ("\n\n", "\n", " ", "。"):
        if (place := text.rfind(gap, half, end)) >= 0:
            return place + len(gap)
    return end


def remaining(starts: Sequence[Section], end: int) -> str:
    """A sentence that names the sections from `end` on, or "". When there are many, subsections are left out."""
    rest = [(level, title) for place, level, title in starts if place >= end]
    while len(rest) > MAX_NAMED_SECTIONS and len(levels := {level for level, _ in rest}) > 1:
        rest = [(level, title) for level, title in rest if level < max(levels)]
    titles = [summary(title, MAX_TITLE_CHARS) for _, title in rest[:MAX_NAMED_SECTIONS]]
    more = f"; and {len(rest) - len(titles)} more" if len(rest) > len(titles) else ""
    return f"Sections that remain: {'; '.join(titles)}{more}. " if titles else ""


def _clip(value: Any, notes: dict[str, None], field: str = "") -> Any:
    if isinstance(value, str):
        if field in ("path", "folder"):
            return escape_tags(value)
        if len(shown := escape_tags(value[: MAX_DESCRIPTION_CHARS + 1])) <= MAX_DESCRIPTION_CHARS:
            return shown
        notes[CLIPPED] = None
        return summary(value)
    if isinstance(value, Mapping):
        return {key: _clip(item, notes, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_clip(item, notes) for item in value[: MAX_LABEL_BYTES // 4]]  # even "" takes four bytes in a list
        sizes = accumulate(_size(item) + 2 for item in items)
        if (fitting := len(list(takewhile(lambda size: size <= MAX_LABEL_BYTES, sizes)))) < len(value):
            notes[CLIPPED] = None
        return items[:fitting]
    return value


def _size(value: object) -> int:
    return len(_encode(value).encode())
