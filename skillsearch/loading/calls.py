"""Finds where a skill's text invokes another skill by name, as in "Run `/write-plan` first"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Those of the hosts' own commands that look like a skill's name.
HOST_COMMANDS = frozenset(
    """add-dir code-review install-github-app output-style pr-comments release-notes reload-plugins security-review
    terminal-setup""".split()  # noqa: SIM905
)

_NAME = r"(?P<name>[a-z][a-z0-9_-]++)(?![\w/=?{<\\]|[.:]\w)"  # and no path, address or file
_ANY_NAME = rf"(?:[a-z][\w-]*+:)?{_NAME}"  # with or without a plugin's prefix
_QUOTE = r"""[`"'*]{0,3}+"""
_LOOK_BACK = 100

# These begin with a literal, which `re` finds quickly in a long text.
_COMMAND = re.compile(rf"""/(?<![^\s`"'(*]/){_ANY_NAME}(?!{_QUOTE} (?:endpoint|route|page|path|folder|directory))""")
_MENTION = re.compile(rf"\$(?<![^\s`]\$)(?=[a-z0-9]++-[a-z]){_ANY_NAME}")  # Codex's form. A variable has no hyphen
_TOOL_CALL = re.compile(rf"Skill(?<!\wSkill)(?:\(|`? tool(?: with| on|:) )(?:skill[:=] ?)?{_QUOTE}{_ANY_NAME}")
_PREFIXED = re.compile(rf":(?<=[a-z]:){_NAME}")
_WORD_SKILL = re.compile(r" skill\b")

# These match the text before one of those.
_ORDER = re.compile(rf"(?i)\b(?:invoke|run|start|use)(?: the| an?)? {_QUOTE}\Z")
_ORDER_AND_PREFIX = re.compile(rf"(?i)\b(?:invoke|use)(?: the)? {_QUOTE}[a-z][\w-]*+\Z")
_ORDER_AND_NAME = re.compile(rf"(?i:\b(?:invoke|run|call|load|use) the ){_QUOTE}{_ANY_NAME}{_QUOTE}\Z")
_ROUTE = re.compile(rf"\b(?:GET|POST|PUT|PATCH|DELETE|cd|ls){_QUOTE} +{_QUOTE}\Z")
_PLACE = re.compile(rf"\b(?:under|in|at|to|from) {_QUOTE}\Z")


class Call(NamedTuple):
    name: str  # without a plugin's prefix
    is_sure: bool = False  # it can hardly be anything but a skill, even if there is none of that name


def find_calls(text: str) -> Iterator[Call]:
    """The names that `text` may invoke. One that is not sure counts only where a skill of that name is known."""

    def before(match: re.Match[str], pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.search(text, max(0, match.start() - _LOOK_BACK), match.start())

    for match in _COMMAND.finditer(text):
        name = match["name"]
        if before(match, _ROUTE):
            continue
        if "-" in name:
            yield Call(name, name not in HOST_COMMANDS and bool(before(match, _ORDER)))
        elif not before(match, _PLACE):
            yield Call(name)
    for pattern in (_MENTION, _TOOL_CALL):
        for match in pattern.finditer(text):
            yield Call(match["name"])
    for match in _PREFIXED.finditer(text):
        if before(match, _ORDER_AND_PREFIX):
            yield Call(match["name"])
    for match in _WORD_SKILL.finditer(text):
        named = before(match, _ORDER_AND_NAME)
        if named:
            yield Call(named["name"], "-" in named["name"] and named[0].endswith("`"))
