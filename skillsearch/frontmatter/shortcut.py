"""A quicker way to the scanner's result, for the shapes that nearly all frontmatter has: lines and lists of lines.

String methods take each field whole here, where the scanner goes node by node. Any other field is left to it.
"""

import re
from typing import Any

from skillsearch.frontmatter.yaml import InvalidYamlError, Scanner

_FIELD = re.compile(r"(\w[\w-]*+):(?: ++(.*+)|)\n((?:[ -].*+\n|\n)*+)|.++")
_SPECIAL_STARTS = frozenset("-?:,[]{}#&*!|>'\"%@` ") | {""}
_SPECIAL_IN_BRACKETS = re.compile(r"[\[\]{}#]")


def read_common(source: str, depth: int = 0) -> dict[str, Any] | None:
    """The fields, or None if only the whole scanner can tell: comments, aliases, repeated keys, invalid YAML."""
    if "#" in source and " #" in source:
        return None
    if "\t" in source or "\x85" in source or "\u2028" in source or "\u2029" in source:
        return None
    fields: dict[str, Any] = {}
    for key, head, below in _FIELD.findall(source):
        if not key or key in fields:
            return None
        value: Any = _line(head) if not below else None if head else _nested(below, depth + 1)
        if value is None:
            if "*" in head + below and "&" in head + below:
                return None
            try:
                scanned = Scanner(f"{key}: {head}\n{below}").document(depth)
            except InvalidYamlError:
                return None
            if len(scanned) > 1:
                return None
            value = scanned[key]
        fields[key] = value
    return fields


def _line(text: str) -> str | list[Any] | None:
    first = text[:1]
    if first not in _SPECIAL_STARTS:
        return None if ": " in text or text[-1] in ": " else text
    inner = text[1:-1]
    if first in "\"'" and len(text) > 1 and text[-1] == first:
        return None if first in inner or "\\" in inner else inner
    if first == "[" and text[-1] == "]" and not _SPECIAL_IN_BRACKETS.search(inner):
        items = [_line(item.strip(" ")) for item in inner.split(",")] if inner else []
        return None if None in items else items
    return None


def _nested(block: str, depth: int) -> list[Any] | dict[str, Any] | None:
    margin = block[: len(block) - len(block.lstrip(" "))]
    lines = block.count("\n")
    if block.startswith("- ", len(margin)):
        items = [_line(item) for item in block[len(margin) + 2 : -1].split(f"\n{margin}- ")]
        return items if len(items) == lines and None not in items else None
    if margin and depth == 1 and block.count(f"\n{margin}") == lines - 1:
        return read_common(block[len(margin) :].replace(f"\n{margin}", "\n"), depth) or None
    return None
