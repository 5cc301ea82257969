"""Splitting a SKILL.md into its fields and its body."""

import re
from typing import Any, NamedTuple


class Frontmatter(NamedTuple):
    """Lines count from 1, in the whole file."""

    fields: dict[str, Any]
    body: str
    fences: tuple[int, int] | None  # the lines of the two `---`
    spans: dict[str, tuple[int, int]]  # each top-level key's first and last line
    repairs: list[tuple[int, str]]  # a line, and what was wrong there with its fix


def parse_frontmatter(text: str) -> Frontmatter:
    match = re.match(r"---\n(.*?)^---$", text, re.S | re.M)
    if not match:
        return Frontmatter({}, text, None, {}, [])
    fields = dict(re.findall(r"^([\w-]+): *(.*)", match[1], re.M))
    return Frontmatter(fields, text[match.end() :], (1, match[0].count("\n") + 1), {}, [])
