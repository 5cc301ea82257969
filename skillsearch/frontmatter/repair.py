"""Reads frontmatter that is not valid YAML as its author meant it.

The lines are first split into fields by how they look, so that a broken field cannot take in the next. A field that is
valid on its own is read as YAML. The others are repaired, and nested maps and lists are split in the same way.
"""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from skillsearch.frontmatter.fields import KNOWN_KEY, PROSE_FIELDS, WORD_FIELDS, canonical
from skillsearch.frontmatter.yaml import KEY, InvalidYamlError, Scanner, fold, require_shallow, unescape

_LOOSE_KEY = re.compile(rf"({KNOWN_KEY})\s*+[:：=]\s*+", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[a-z][\w.-]*")
_DASH = re.compile(r"[-*•](?:\s++|$)")
_CONFLICT_MARK = re.compile(r"(?:<{7}|>{7}|={7})(?: |$)")
_BRACKET = re.compile(r"[{}\[\]]|</?[a-z_]++>")
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}
_BLOCK_MARK = re.compile(r"([|>])[-+1-9]{0,2}(?:\s++#.*|\s++|$)")
_AFTER_THE_QUOTE = re.compile(r"""(?<=["'])(?:[,;]| ++# [^"'\n]*+)\Z""")
_INNER_QUOTES = {  # neither escaped nor an apostrophe
    '"': re.compile(r'(?<!\\)"'),
    "'": re.compile(r"(?<![\w\\'])'(?!')|(?<![\\'])'(?![\w'])"),
}
_QUOTE_ADVICE = "put the value in single quotes, and double each ' inside it"


class _Line(NamedTuple):
    number: int
    indent: int
    text: str


class _Field(NamedTuple):
    key: str
    head: str  # the part of the value on the key's line
    lines: list[_Line]


class YamlRepairer:
    """Reads one broken frontmatter. `repairs` then holds a line and a message for each thing that it repaired."""

    def __init__(self) -> None:
        self.repairs: list[tuple[int, str]] = []
        self.keys: list[tuple[str, int]] = []  # the top-level ones, with their lines

    def document(self, source: str, first_line: int) -> dict[str, Any]:
        """The fields of `source`, which starts on `first_line` of its file."""
        lines = []
        odd_margins = []
        for number, raw in enumerate(source.split("\n")[:-1], first_line):
            margin = raw[: len(raw) - len(raw.lstrip())]
            if _CONFLICT_MARK.match(raw):
                self.repairs.append((number, "this merge conflict marker was ignored; resolve the conflict"))
                continue
            if margin.strip(" ") and raw != margin:
                odd_margins.append((number, "indented with a tab or a special space; use plain spaces"))
            lines.append(_Line(number, len(margin.expandtabs(2)), raw.strip()))
        fields = self._map(lines, 0)
        self.repairs += odd_margins[:1]
        return fields

    def _map(self, lines: list[_Line], depth: int) -> dict[str, Any]:
        require_shallow(depth)
        entries = {}
        for key, head, own in self._split_fields(lines):
            if not depth:
                self.keys.append((key, own[0].number))
            with suppress(InvalidYamlError):
                valid = _as_yaml(own, depth)
                if isinstance(valid, dict) and list(valid) == [key]:
                    entries[key] = valid[key]
                    continue
            entries[key] = self._value(key, head, own, depth + 1)
        return entries

    def _split_fields(self, lines: list[_Line]) -> list[_Field]:
        keyed = [(line, _split_key(line.text)) for line in lines]
        margin = min((line.indent for line, pair in keyed if pair), default=0)
        in_place = {pair[0] for line, pair in keyed if pair and line.indent == margin}
        enclosed = _enclosed(lines)
        fields: list[_Field] = []
        for line, pair in keyed:
            if fields and line.number in enclosed:
                fields[-1].lines.append(line)
            elif pair and (not fields or _begins_field(line, pair[0], fields[-1], in_place)):
                if line.indent != margin:
                    self.repairs.append((line.number, f"'{pair[0]}' is out of line; indent it like its neighbours"))
                fields.append(_Field(*pair, [line]))
            elif fields and not _is_whole_word(fields[-1]):
                fields[-1].lines.append(line)
            elif _has_content(line):
                self.repairs.append((line.number, "this line belongs to no field and was ignored; remove it"))
        return fields

    def _list(self, key: str, lines: list[_Line], depth: int) -> list[Any]:
        require_shallow(depth)
        items: list[list[_Line]] = []
        for line in lines:
            dash = _DASH.match(line.text)
            if dash and (not items or line.indent <= items[0][0].indent):
                items.append([line])
            elif items:
                items[-1].append(line)
        return [self._item(key, item, depth + 1) for item in items]

    def _item(self, key: str, lines: list[_Line], depth: int) -> Any:
        with suppress(InvalidYamlError):
            valid = _as_yaml(lines, depth - 1)
            if isinstance(valid, list) and len(valid) == 1:
                return valid[0]
        number, indent, text = lines[0]
        head = text[1:].lstrip()
        pair = _split_key(head)
        if pair and _IDENTIFIER.fullmatch(pair[0]):
            return self._map([_Line(number, indent + len(text) - len(head), head), *lines[1:]], depth)
        return self._value(key, head, lines, depth)

    def _value(self, key: str, head: str, lines: list[_Line], depth: int) -> Any:
        first = lines[0]
        is_prose = canonical(key) in PROSE_FIELDS
        rest = [line for line in lines[1:] if not (line.text.startswith("#") and line.indent <= first.indent)]
        opening = next(filter(_has_content, rest), None)
        if opening and (head[:1] in ("", "#") or head in ("[]", "{}")):
            head = ""
            if not is_prose and (_DASH.match(opening.text) or _split_key(opening.text)):
                return self._nested(key, rest[rest.index(opening) :], depth)
        margin = min((line.indent for line in rest if line.text), default=0)
        value, advice = guess_value(head, [" " * (line.indent - margin) + line.text for line in rest], is_prose, depth)
        if not KEY.match(first.text + "\n") and not _DASH.match(first.text):
            advice = "put a plain colon and a space after the key"
        elif isinstance(value, str) and opening and any(line.text and line.indent <= first.indent for line in rest):
            advice = "indent the lines that continue it"
        self.repairs.append((first.number, f"'{key}' is not valid YAML, so other tools may drop this skill; {advice}"))
        return value

    def _nested(self, key: str, lines: list[_Line], depth: int) -> Any:
        before = len(self.repairs)
        value = self._list(key, lines, depth) if _DASH.match(lines[0].text) else self._map(lines, depth)
        if len(self.repairs) == before:
            self.repairs.append((lines[0].number, f"the entries of '{key}' are out of line; indent them alike"))
        return value


def _split_key(text: str) -> tuple[str, str] | None:
    match = _LOOSE_KEY.match(text) or KEY.match(text + "\n")
    return (match[1].strip().strip("\"'"), text[match.end() :]) if match else None


def _enclosed(lines: list[_Line]) -> set[int]:
    """The numbers of the lines inside pasted JSON or an `<example>` block. None of them starts a field."""
    opened: defaultdict[str, list[int]] = defaultdict(list)  # the lines, by the closer that they wait for
    spans: list[range] = []
    for line in filter(_has_content, lines):
        for mark in _BRACKET.finditer(line.text):
            if not mark[0].startswith(("}", "]", "</")):
                opened[_CLOSERS.get(mark[0]) or f"</{mark[0][1:]}"].append(line.number)
            elif opened[mark[0]]:
                first = opened[mark[0]].pop()
                if first < line.number and not mark.start():
                    while spans and spans[-1].start > first:
                        spans.pop()
                    spans.append(range(first + 1, line.number))
    return {number for span in spans for number in span}


def _begins_field(line: _Line, key: str, current: _Field, in_place: set[str]) -> bool:
    """Whether a line that looks like `key: value` is one, and not a part of the current field."""
    in_prose = canonical(current.key) in PROSE_FIELDS
    is_known = bool(_LOOSE_KEY.match(line.text))
    if line.indent <= current.lines[0].indent:
        if line.text[0] in "\"'":
            return not any("{" in own.text for own in current.lines[:2])  # JSON, pasted at the margin
        return not (in_prose and " " in key)
    head = current.head
    is_finished = head[:1] not in ("", "|", ">", "#", "&") and head != "{}" and head.endswith(_CLOSERS.get(head[0], ""))
    return is_finished and key not in in_place and (is_known or (not in_prose and bool(_IDENTIFIER.fullmatch(key))))


def _is_whole_word(field: _Field) -> bool:
    """Whether the field takes one word, like a name or a flag, and already has it."""
    return canonical(field.key) in WORD_FIELDS and field.head[:1] not in ("", "|", ">", "#", "[", "{")


def _has_content(line: _Line) -> bool:
    return line.text[:1] not in ("", "#")


def _as_yaml(lines: list[_Line], depth: int) -> Any:
    return Scanner("".join(f"{' ' * line.indent}{line.text}\n" for line in lines)).document(depth)


class _LooseScanner(Scanner):
    """Between brackets, takes any text as an item, `//` comments, and missing or spare commas and closers."""

    flow_plain = re.compile(r"""(?!["'])(?:[^:,\[\]{}]++|:(?![\s,\[\]{}]))++""")
    flow_quoted = re.compile(r"""(["'])(?:\\.|[^\\\n])*?\1(?=\s*+[,:\]}\n]|\s++["'/#]|\s*+\Z)""")
    flow_gap = re.compile(r"(?:\s++|(?:# |//).*+|,(?=\s*+,))*+")
    early_closers = ("", "]", "}")
    needs_commas = False

    def _unquote(self, quoted: str) -> str:
        return _unescape_loosely(quoted[1:-1], quoted[0])


def guess_value(head: str, rest: list[str], is_prose: bool, depth: int) -> tuple[Any, str]:
    """The likely value of `head` (the text after the key) and `rest` (the lines below), and how to write it."""
    if not head and rest and _BLOCK_MARK.fullmatch(rest[0].strip()):
        head = rest[0].strip()
        rest = rest[1:]
    if mark := _BLOCK_MARK.match(head):
        text = "\n".join([head[mark.end() :], *rest]).strip()
        return fold(text) if mark[1] == ">" else text, f"put the text on the lines below '{mark[1]}', indented alike"
    text = "\n".join([head, *rest]).strip()
    if text.startswith(("[", "{")) and not is_prose:
        with suppress(InvalidYamlError):
            scanner = _LooseScanner(text + "\n")
            value = scanner.flow(depth)
            if text[scanner.at :].lstrip(" \n,;]}")[:1] in ("", "#"):
                return value, "indent it, close each bracket, and quote the items that hold punctuation"
    return _guess_quoted(text) if text.startswith(("'", '"')) else fold(text), _QUOTE_ADVICE


def _guess_quoted(typed: str) -> str:
    """Tell `"Say "hi" twice"`, whose outer quotes wrap the value, from `"Hi" and "bye"`, whose do not."""
    text = _AFTER_THE_QUOTE.sub("", typed)
    quote = typed[0]
    if text.startswith(quote * 3) and text[3:].endswith(quote * 3):
        return fold(text[3:-3].strip())
    is_closed = text[1:].endswith(quote)
    inner = text[1:-1] if is_closed else text[1:]
    marks = [mark.start() for mark in _INNER_QUOTES[quote].finditer(inner)]
    all_paired = len(marks) % 2 == (0 if is_closed else 1)
    if marks:
        before = inner[marks[0] - 1 : marks[0]]
        after = inner[marks[0] + 1 : marks[0] + 2]
        opens_quotation = before in " \n([" or (is_closed and after.isalnum())
        if all_paired and not opens_quotation:
            return fold(typed)
        if opens_quotation and not all_paired:
            inner = text[1:]  # the last quote ends a quotation, and the value's own is missing
    elif not is_closed and inner.endswith(("'", '"')) and inner.count(inner[-1]) == 1:
        inner = inner[:-1]  # closed with the other kind of quote
    return _unescape_loosely(inner, quote)


def _unescape_loosely(text: str, quote: str) -> str:
    text = text.replace("\\'", "'")
    if quote == "'":
        return fold(text).replace("''", "'")
    with suppress(InvalidYamlError):
        return unescape(text)
    return fold(text).replace('\\"', '"')  # a Windows path or a regular expression, whose backslashes are text
