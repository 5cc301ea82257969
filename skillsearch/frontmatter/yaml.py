"""Reads valid YAML. Every scalar stays the text that was typed, so `007`, `no` and `1.10` keep their spelling."""

import re
from functools import lru_cache
from typing import Any

from skillsearch.errors import SkillFileError

MAX_NESTING = 32
MAX_FRONTMATTER_BYTES = 256 * 1024

_PLAIN_START = r"""(?![ \t\n,\[\]{}#&*!|>'"%@`]|[-?:][ \t\n])"""
_PLAIN_LINE = r"(?:[^\n:#]++|:(?![ \t\n])|(?<![ \t])#)*+"
QUOTED = r""""(?:[^"\\]++|\\[\s\S])*+"|'(?:[^']++|'')*+'"""
_LINE_END = r"[ \t]*+(?:#.*+)?\n(?:[ \t]*+(?:#.*+)?\n)*+( *+)"
_PROPERTY = r"(?:&[\w-]++|!(?:!(?:str|int|float|bool|null|seq|map|timestamp))?)(?=[ \n]) *+"

KEY = re.compile(rf"(?:{_PROPERTY})*+({_PLAIN_START}{_PLAIN_LINE}|(?:{QUOTED})[ \t]*+):(?=[ \t\n])[ \t]*+")
_PLAIN = re.compile(rf"{_PLAIN_START}({_PLAIN_LINE}){_LINE_END}")
_WRAPPED = re.compile(rf"({_PLAIN_LINE}){_LINE_END}")
_NEXT_LINE = re.compile(_LINE_END)
_BLANKS = re.compile(r"(?:[ \t]*+(?:#.*+)?\n)*+( *+)")
_INDICATOR = re.compile(r"[-?:](?=[ \n]) *+")
_PROPERTIES = re.compile(rf"(?=(?:!\S* +)?&([\w-]+)|!)(?:{_PROPERTY}){{1,2}}")
_ALIAS = re.compile(r"\*([\w-]+)")
_FLOW_TEXT = r"(?:[^:#,\[\]{}]++|:(?![ \t\n,\[\]{}])|(?<![ \t\n])#)++"

_BREAKS = "\n\x85\u2028\u2029"  # YAML's line breaks. Only a line feed is folded into a space
_GAP = rf"(?<![ \t])[ \t]*+[{_BREAKS}][ \t{_BREAKS}]*+"
_LINE_GAP = re.compile(_GAP)
_ESCAPE_OR_GAP = re.compile(
    rf"\\(?:x[0-9a-fA-F]{{2}}|u[0-9a-fA-F]{{4}}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{{4}}|\n[ \t\n]*+|.)"
    rf"|(?:(?<![ \t])|(?<=\\[ \t]))[ \t]*+[{_BREAKS}][ \t{_BREAKS}]*+"
)
_ESCAPES = dict(zip('0abt\tnvfre "/\\N_LP', '\0\a\b\t\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029', strict=True))
_BLOCK_HEADER = re.compile(r"([|>])(?:([1-9])([-+]?)|([-+]?)([1-9])?)(?:[ \t]++(?:#.*)?)?\n")
_BLANK_LINES = re.compile(rf"[ {_BREAKS}]*+")
_FOLDABLE = re.compile(rf"(?<![^{_BREAKS}])([^ \t{_BREAKS}][^{_BREAKS}]*+)\n([{_BREAKS}]*+)(?=[^ \t])")


class InvalidYamlError(ValueError):
    """Text that is not YAML. It never leaves this package: the text is repaired instead."""


class Scanner:
    """Reads `source`, which ends with a newline, by recursive descent.

    After each block node, `at` is the next content and `column` is its indent, or -1 at the end.
    """

    # The repairer subclasses the scanner, and loosens these and `_unquote`.
    flow_plain = re.compile(_PLAIN_START + _FLOW_TEXT)
    flow_quoted = re.compile(QUOTED)
    flow_gap = re.compile(r"(?:[ \t\n]++|#.*+)*+")
    early_closers: tuple[str, ...] = ()  # what else may end a bracket
    needs_commas = True

    def __init__(self, source: str) -> None:
        self.source = source
        self.at = self.column = 0
        self.keys: list[tuple[str, int]] = []  # the top-level ones, with their offsets
        self._anchors: dict[str, Any] = {}
        self._alias_budget = MAX_FRONTMATTER_BYTES

    def document(self, depth: int = 0) -> Any:
        """The value of the whole source. Raises `InvalidYamlError`, or `SkillFileError` past a limit."""
        self._advance(require_match(_BLANKS, self.source, 0))
        value = {} if self.column < 0 else self._block(-1, depth)
        if self.column >= 0:
            raise InvalidYamlError
        return value

    def _advance(self, line_end: re.Match[str]) -> None:
        """Move past a match whose last group is the next line's indent."""
        self.at = at = line_end.end()
        self.column = at - line_end.start(line_end.re.groups) if at < len(self.source) else -1

    def _block(self, parent: int, depth: int) -> Any:
        """A node that begins a line, or follows a dash."""
        indicator = _INDICATOR.match(self.source, self.at)
        if indicator and indicator[0][0] == "-":
            return self._list(self.column, depth)
        if indicator or KEY.match(self.source, self.at):
            return self._map(self.column, depth)
        return self._value(parent, depth)

    def _map(self, indent: int, depth: int) -> dict[str, Any]:
        require_shallow(depth)
        source = self.source
        entries: dict[str, Any] = {}
        while self.column == indent:
            start = self.at
            match = KEY.match(source, start)
            if match and "\n" not in match[1]:
                key = match[1].rstrip(" \t")
                key = self._unquote(key) if key[0] in "\"'" else key
                if source[start] in "&!":
                    self._remember(self._properties(), key)
                self.at = match.end()
                value = self._value(indent, depth + 1)
            else:
                key = _as_key(self._entry("?", indent, depth))
                value = self._entry(":", indent, depth) if self.column == indent and source[self.at] == ":" else ""
            if key == "<<" and source[start] == "<" and isinstance(value, dict):
                entries = value | entries
            else:
                entries[key] = value
            if not depth:
                self.keys.append((key, start))
        return entries

    def _list(self, indent: int, depth: int) -> list[Any]:
        require_shallow(depth)
        items = []
        while self.column == indent and self.source.startswith(("- ", "-\n"), self.at):
            items.append(self._entry("-", indent, depth))
        return items

    def _entry(self, indicator: str, indent: int, depth: int) -> Any:
        """What follows `-`, `?` or `:`, where a nested map or list may begin on the same line."""
        match = require_match(_INDICATOR, self.source, self.at)
        if match[0][0] != indicator:
            raise InvalidYamlError
        self.column += match.end() - self.at
        self.at = match.end()
        if self.source[self.at] in "\n#&!" and not KEY.match(self.source, self.at):
            return self._value(indent, depth + 1, in_list=indicator == "-")
        return self._block(indent, depth + 1)

    def _value(self, indent: int, depth: int, in_list: bool = False) -> Any:
        """The node that belongs to a key or dash in column `indent`."""
        source = self.source
        if plain := _PLAIN.match(source, self.at):
            self._advance(plain)
            return plain[1].rstrip(" \t") if self.column <= indent else self._wrapped(plain, indent)
        anchor = self._properties()
        value = None
        first = source[self.at]
        if first in "\n#":
            self._advance(require_match(_NEXT_LINE, source, self.at))
            if self.column > indent and (anchor is None or source[self.at] not in "&!"):
                value = self._block(indent, depth)
            elif self.column == indent and not in_list:
                value = self._list(indent, depth) or None
        elif first in "|>":
            value, end = _read_block(source, self.at, max(indent, 0))
            self._advance(require_match(_BLANKS, source, end))
        elif first in "\"'[{*":
            value = self.flow(depth)
            self._advance(require_match(_NEXT_LINE, source, self.at))
        elif anchor is not None and first not in "&!":
            value = self._value(indent, depth)
        else:
            raise InvalidYamlError
        return self._remember(anchor, "" if value is None else value)

    def _wrapped(self, line: re.Match[str], indent: int) -> str:
        """A plain scalar that goes on below its first line."""
        start = line.start(1)
        while self.column > indent and "#" not in self.source[line.end(1) : self.at]:
            line = require_match(_WRAPPED, self.source, self.at)
            self._advance(line)
        return fold(self.source[start : line.end(1)].rstrip(" \t"))

    def flow(self, depth: int) -> Any:
        """A node in flow style: a scalar, an alias, `[...]` or `{...}`."""
        source = self.source
        if text := self.flow_plain.match(source, self.at):
            self.at = text.end()
            return fold(text[0].rstrip(" \t\n"))
        anchor = self._properties()
        if anchor is not None:
            mark = self._peek()
            if mark in ("&", "!"):
                raise InvalidYamlError
            return self._remember(anchor, "" if mark in ",]}" else self.flow(depth))
        if text := self.flow_quoted.match(source, self.at):
            self.at = text.end()
            return self._unquote(text[0])
        if source.startswith(("[", "{"), self.at):
            return self._brackets(depth)
        alias = require_match(_ALIAS, source, self.at)
        if alias[1] not in self._anchors:
            raise InvalidYamlError
        self.at = alias.end()
        return self._copy(self._anchors[alias[1]], depth)

    def _brackets(self, depth: int) -> Any:
        require_shallow(depth)
        closer = "]" if self.source[self.at] == "[" else "}"
        self.at += 1
        items: list[Any] = []
        while (mark := self._peek()) != closer and mark not in self.early_closers:
            if self.source.startswith(("? ", "?\n"), self.at):
                self.at += 1
            item = "" if self._peek() == ":" and mark == "?" else self.flow(depth + 1)
            mark = self._peek()
            if mark == ":":
                self.at += 1
                item = {_as_key(item): "" if self._peek() in ",]}" else self.flow(depth + 1)}
                mark = self._peek()
            elif closer == "}":
                item = {_as_key(item): ""}
            items.append(item)
            if mark == ",":
                self.at += 1
            elif mark != closer and self.needs_commas:
                raise InvalidYamlError
        self.at += 1
        return items if closer == "]" else {key: value for pair in items for key, value in pair.items()}

    def _unquote(self, quoted: str) -> str:
        return unescape(quoted[1:-1]) if quoted[0] == '"' else fold(quoted[1:-1]).replace("''", "'")

    def _peek(self) -> str:
        self.at = require_match(self.flow_gap, self.source, self.at).end()
        return self.source[self.at : self.at + 1]

    def _properties(self) -> str | None:
        """Skip a node's anchor and tag. Returns the anchor's name, "" for a tag alone, or None for neither."""
        match = _PROPERTIES.match(self.source, self.at)
        if not match:
            return None
        self.at = match.end()
        return match[1] or ""

    def _remember(self, anchor: str | None, value: Any) -> Any:
        if anchor:
            self._anchors[anchor] = value
        return value

    def _copy(self, value: Any, depth: int) -> Any:
        """Expand an alias, within the limits: a few lines of aliases can expand to gigabytes."""
        self._alias_budget -= len(value) + 1
        if self._alias_budget < 0:
            raise SkillFileError(f"its aliases make the frontmatter over {MAX_FRONTMATTER_BYTES >> 10} KB; use fewer")
        if isinstance(value, str):
            return value
        require_shallow(depth)
        if isinstance(value, list):
            return [self._copy(item, depth + 1) for item in value]
        return {self._copy(key, depth): self._copy(item, depth + 1) for key, item in value.items()}


def fold(text: str) -> str:
    """Join wrapped lines with a space. Each blank line leaves one line break."""
    return text if text.isascii() and "\n" not in text else _LINE_GAP.sub(_fold_gap, text)


def unescape(text: str) -> str:
    """The value of what stands between double quotes."""
    if "\\" not in text:
        return fold(text)
    # Escapes can spell half of a surrogate pair, which no encoder takes.
    return _ESCAPE_OR_GAP.sub(_unescape_one, text).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _read_block(source: str, start: int, parent_indent: int) -> tuple[str, int]:
    """The value of the `|` or `>` scalar at `start`, and where it ends."""
    header = require_match(_BLOCK_HEADER, source, start)
    width = header[2] or header[5]
    if width:
        indent = parent_indent + int(width)
    else:
        indent = max(parent_indent + 1, *map(len, require_match(_BLANK_LINES, source, header.end())[0].splitlines()), 0)
    lines, margin = _block_patterns(indent)
    block = require_match(lines, source, header.end())
    text = margin.sub("", block[0])
    if header[1] == ">":
        text = _FOLDABLE.sub(lambda line: line[1] + (line[2] or " "), text)
    chomping = header[3] or header[4]
    if chomping != "+":
        content = len(text.rstrip(_BREAKS))
        text = text[: content + 1] if content and not chomping else text[:content]
    return text, block.end()


def require_match(pattern: re.Pattern[str], source: str, start: int) -> re.Match[str]:
    match = pattern.match(source, start)
    if not match:
        raise InvalidYamlError
    return match


@lru_cache(maxsize=64)
def _block_patterns(indent: int) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return (
        re.compile(rf"(?:(?: {{{indent}}}[^{_BREAKS}]*+| *+)[{_BREAKS}])*+"),
        re.compile(rf" (?<![^{_BREAKS}] ) {{0,{indent - 1}}}"),
    )


def _fold_gap(gap: re.Match[str]) -> str:
    breaks = gap[0].replace(" ", "").replace("\t", "")
    return breaks.removeprefix("\n") or " "


def _unescape_one(match: re.Match[str]) -> str:
    if match[0][0] != "\\":
        return _fold_gap(match)
    escape = match[0][1:]
    if escape[0] == "\n":
        return "\n" * (escape.count("\n") - 1)
    if escape[1:]:
        return chr(int(escape[1:], 16))
    if escape not in _ESCAPES:
        raise InvalidYamlError
    return _ESCAPES[escape]


def require_shallow(depth: int) -> None:
    if depth > MAX_NESTING:
        raise SkillFileError(f"its frontmatter is nested over {MAX_NESTING} levels deep; flatten it")


def _as_key(node: Any) -> str:
    if not isinstance(node, str):
        raise InvalidYamlError
    return node
