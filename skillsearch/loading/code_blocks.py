"""Tells which lines of Markdown are in a fenced code block."""

import re

_FENCE = re.compile(r"[\s>]*+(`{3,}+(?!.*`)|~{3,}+)(.*)")  # ```code``` on one line is no fence


def fence_after(line: str, open_fence: str) -> str:
    """The marks of the block that is open after `line`, given those of the one open before it. "" means none."""
    match = _FENCE.match(line)
    if match is None:
        return open_fence
    marks, info = match.groups()
    if not open_fence:
        return marks
    closes = marks.startswith(open_fence) and not info.strip()
    return "" if closes else open_fence
