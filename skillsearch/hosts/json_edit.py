"""Changes values in JSON text and leaves the rest as typed, so that undoing a change gives back the same text."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from skillsearch.loading.hosts.settings import JSON_COMMENT, blank_comments

_DECODER = json.JSONDecoder()
_SEPARATORS = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    """An object's key and value, or a list's item, with its offsets in the text."""

    key: str | None
    value: Any
    start: int
    value_start: int
    end: int


def parse_json(text: str, allow_comments: bool = False) -> dict[str, Any]:
    """The object in `text`, where blank text counts as an empty one. Raises `ValueError`, which names the fault."""
    try:
        plain = blank_comments(text) if allow_comments else text
        content = json.loads(plain, object_pairs_hook=_without_repeats) if plain.strip() else {}
    except json.JSONDecodeError as error:
        is_comment = error.doc.startswith(("//", "/*", "#"), error.pos)
        fault = "has a comment, so the host may ignore it" if is_comment else f"is not valid JSON ({error.msg})"
        raise ValueError(f"line {error.lineno} {fault}") from error
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    return content


def edit_json(text: str, before: Any, after: Any) -> str:
    """`text`, which holds the object `before`, changed as little as needed to hold `after`."""
    editor = _Editor(text if text.strip() else "{}\n")
    start = editor.plain.index("{")
    end = editor.plain.rindex("}") + 1
    edited = editor.text[:start] + editor.edit(before, after, start, end, "\n") + editor.text[end:]
    if parse_json(edited, allow_comments=True) != after:
        raise ValueError("it cannot be edited without changing other settings")
    return edited


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.plain = blank_comments(text)
        indent = re.search(r'(?m)^[ \t]+(?=")', text)
        self._step = indent[0] if indent else "  "

    def edit(self, old: Any, new: Any, start: int, end: int, margin: str) -> str:
        """The new text of the value between two offsets. `margin` is a line feed and the indent of its line."""
        if old == new:
            return self.text[start:end]
        if type(old) is not type(new) or not isinstance(new, dict | list):
            comments = self._comments(start, end, margin)
            return (comments + margin if comments else "") + self._dumps(new, margin)
        members = list(self._members(start))
        inner = margin + self._step
        rest = dict(new) if isinstance(new, dict) else list(new)
        parts = []
        comments = ""  # of the members that were removed since the last one that stays
        position = start + 1
        for number, member in enumerate(members):
            gap = self._gap(position, member.start)
            position = member.end
            if isinstance(rest, dict):
                kept = [rest.pop(member.key)] if member.key in rest else []
            else:  # an item was removed if the list has shrunk and the next new item is another one
                is_removed = not rest or (len(members) - number > len(rest) and rest[0] != member.value)
                kept = [] if is_removed else [rest.pop(0)]
            if kept:
                value = self.edit(member.value, kept[0], member.value_start, member.end, inner)
                parts.append(_join(comments, gap, inner) + self.text[member.start : member.value_start] + value)
                comments = ""
            else:
                comments = _join(comments, gap, inner).rstrip() + self._comments(member.start, member.end, inner)
        tail = _join(comments, self._gap(position, end - 1), margin)
        added = rest.items() if isinstance(rest, dict) else [(None, item) for item in rest]
        for key, value in added:
            label = "" if key is None else f"{self._dumps(key, inner)}: "
            parts.append(tail.rstrip() + inner + label + self._dumps(value, inner))
            tail = tail[len(tail.rstrip()) :] if members else margin
        if not parts and not tail.strip():
            tail = ""
        has_spare_comma = parts and self._gap(position, end - 1) != self.text[position : end - 1]
        return self.text[start] + ",".join(parts) + ("," if has_spare_comma else "") + tail + self.text[end - 1]

    def _members(self, start: int) -> Iterator[_Member]:
        first = self._skip(start + 1)
        while self.plain[first] not in "]}":
            key = None
            value_start = first
            if self.plain[start] == "{":
                key, key_end = _DECODER.raw_decode(self.plain, first)
                value_start = self._skip(key_end)
            value, end = _DECODER.raw_decode(self.plain, value_start)
            yield _Member(key, value, first, value_start, end)
            first = self._skip(end)

    def _skip(self, position: int) -> int:
        match = _SEPARATORS.match(self.plain, position)
        return match.end() if match else position

    def _gap(self, start: int, end: int) -> str:
        """The space and comments between two members, without the comma."""
        gap = self.text[start:end]
        comma = blank_comments(f"{gap}0").find(",")
        return gap if comma < 0 else gap[:comma] + gap[comma + 1 :]

    def _comments(self, start: int, end: int, margin: str) -> str:
        """Those inside a value that is about to go, each on a line of its own."""
        return "".join(margin + match[0] for match in re.finditer(JSON_COMMENT, self.text[start:end]) if not match[1])

    def _dumps(self, value: Any, margin: str) -> str:
        """Some hosts take `//` for a comment even inside a string."""
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("//", r"/\/").replace("\n", margin)


def _join(comments: str, gap: str, margin: str) -> str:
    """The comments of removed members, then the next gap. A `//` comment must end its line."""
    return comments + (gap if not comments or gap.startswith("\n") else margin + gap.lstrip())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the key {key!r} twice, and the host reads only one")
    return table
