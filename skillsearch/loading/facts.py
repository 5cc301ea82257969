"""What a skill can do, with file and line. These are facts to weigh, never a verdict that a skill is safe."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, TypedDict

from skillsearch.errors import InputError, SkillFileError
from skillsearch.frontmatter.document import parse_frontmatter
from skillsearch.frontmatter.fields import as_tools, canonical
from skillsearch.loading.downloads import find_piped_downloads
from skillsearch.loading.io import UNICODE, decode_with_encoding, is_skill_file, unify_newlines, with_lines
from skillsearch.loading.plugin_parts import UNREADABLE, Plugins, describe_programs
from skillsearch.render import reveal

Kind = Literal[
    "hidden-text",
    "allowed-tools",
    "hook",
    "plugin-program",
    "load-command",
    "piped-download",
    "script",
    "invisible-characters",
]

LABELS: dict[Kind, str] = {  # in the order that they are shown
    "hidden-text": "text that a model reads and a person cannot see",
    "allowed-tools": "pre-approves tools",
    "hook": "hook",
    "plugin-program": "server or program that the host starts",
    "load-command": "command that the host runs on load",
    "piped-download": "download piped to a shell",
    "script": "scripts",
    "invisible-characters": "invisible characters",
}
STOPS_INSTALL: frozenset[Kind] = frozenset({"hidden-text"})
NEEDS_A_PERSON: frozenset[Kind] = frozenset({"allowed-tools", "hook", "plugin-program"})  # to install it
MAX_SHOWN_CHARS = 300  # of a fact's detail
MAX_SHOWN_OF_A_KIND = 10
MAX_INVISIBLE_LINES = 50  # reported for one file

_SCRIPT = re.compile(r"\.(?:(?:ba|z|fi)?sh|ps1|bat|cmd|exe|py|rb|pl|php|lua|[mc]?js|ts)\Z", re.IGNORECASE)
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")  # a script, a Linux program, a macOS program
_LOAD_COMMAND = re.compile(r"(?<!\S)!`([^`]++)`|```!\s*+((?:[^`]++|`(?!``))++)")


class Fact(TypedDict):
    """One thing that a skill can do. `file` is relative to its folder, and `detail` is one line."""

    kind: Kind
    file: str
    line: int
    detail: str


_Finding = tuple[Kind, int, str]  # a fact without its file


def find_facts(files: Mapping[str, bytes]) -> list[Fact]:
    """The facts of a skill's files, which are given by POSIX path. In the order of `LABELS`, then file and line."""
    plugins = Plugins(files)
    commands = plugins.commands()
    findings = {file: list(_examine(file, data, file in commands)) for file, data in files.items()}
    for field, file, content in plugins.parts():
        findings[file] += _plugin_facts(field, content)
    facts: list[Fact] = [
        {"kind": kind, "file": file, "line": line, "detail": reveal(" ".join(detail.split()))}
        for file, found in findings.items()
        for kind, line, detail in dict.fromkeys(found)
    ]
    order = list(LABELS)
    return sorted(facts, key=lambda fact: (order.index(fact["kind"]), fact["file"], fact["line"]))


def new_facts(before: Iterable[Fact], after: Iterable[Fact]) -> list[Fact]:
    """The facts of `after` that `before` lacks. One that only moved to another line is not new."""
    known = {(fact["kind"], fact["file"], fact["detail"]) for fact in before}
    return [fact for fact in after if (fact["kind"], fact["file"], fact["detail"]) not in known]


def describe_facts(facts: Iterable[Fact]) -> list[str]:
    """The facts as lines for a person, such as `SKILL.md:4: pre-approves tools: Read, Bash(*)`."""
    facts = list(facts)
    lines = []
    for kind, label in LABELS.items():
        found = [fact for fact in facts if fact["kind"] == kind]
        shown = found[:MAX_SHOWN_OF_A_KIND]
        more = len(found) - MAX_SHOWN_OF_A_KIND
        if kind == "allowed-tools":
            for place, tools in groupby(found, key=_place):
                lines.append(f"{place}: {label}: {', '.join(tool['detail'] for tool in tools)}")
        elif kind == "script" and found:
            rest = f" and {more} more" if more > 0 else ""
            lines.append(f"{label}: {', '.join(fact['file'] for fact in shown)}{rest}")
        else:
            lines += [f"{_place(fact)}: {label}: {_shorten(fact['detail'])}" for fact in shown]
            if more > 0:
                lines.append(f"{label}: {more} more, which --json lists")
    return [reveal(line).replace("\n", "\\n") for line in lines]


def _place(fact: Fact) -> str:
    return f"{fact['file']}:{fact['line']}"


def _shorten(detail: str) -> str:
    """Keep both ends, since padding could push the telling part out of sight."""
    half = MAX_SHOWN_CHARS // 2
    return detail if len(detail) <= MAX_SHOWN_CHARS else f"{detail[:half]} … {detail[-half:]}"


def _examine(file: str, data: bytes, is_command: bool) -> Iterator[_Finding]:
    if data and (_SCRIPT.search(file) or data.startswith(_PROGRAM_STARTS)):
        yield "script", 1, file
    yield from _invisible(file)
    for text in _readings(data, is_text=file.lower().endswith((".md", ".sh"))):
        if is_command or is_skill_file(posixpath.basename(file)):
            yield from _frontmatter_facts(text)
            for line, match in with_lines(_LOAD_COMMAND.finditer(text), text):
                yield "load-command", line, match[1] or match[2]
        yield from (("piped-download", line, command) for line, command in find_piped_downloads(text))
        yield from _invisible(text)


def _readings(data: bytes, is_text: bool) -> Iterator[str]:
    """The file as we read it, and as a host does if that differs: hosts take every text for UTF-8."""
    with suppress(InputError):
        text, encoding = decode_with_encoding(data)
        yield unify_newlines(text)
        is_text = encoding not in UNICODE
    if is_text:
        yield unify_newlines(data.decode("utf-8", "replace"))


def _frontmatter_facts(text: str) -> Iterator[_Finding]:
    try:
        document = parse_frontmatter(text)
    except SkillFileError:
        return
    for key, value in document.fields.items():
        if value in ("null", "~"):
            continue
        if canonical(key) == "allowed-tools":
            yield from (("allowed-tools", document.line_of(key), tool) for tool in as_tools(value))
        elif canonical(key) == "hooks":
            yield from (("hook", document.line_of(key), hook) for hook in _hooks(value))
        if "\\" in document.source and "\\" in document.typed(key):  # an escape in quotes can spell hidden text
            unescaped = _invisible(json.dumps(value, ensure_ascii=False))
            yield from ((kind, document.line_of(key), detail) for kind, _, detail in unescaped)


def _hooks(node: Any, event: str = "") -> Iterator[str]:
    """Each action in `{event: [{matcher, hooks: [{type, command}]}]}`. Any other shape is told as it stands."""
    if isinstance(node, list):
        for item in node:
            yield from _hooks(item, event)
    elif isinstance(node, dict) and "hooks" in node and node.keys() <= {"hooks", "matcher", "description"}:
        yield from _hooks(node["hooks"], event)
    elif isinstance(node, dict) and not event:
        for name, entries in node.items():
            yield from _hooks(entries, name)
    elif isinstance(node, dict):
        action = [value for key, value in node.items() if key not in ("type", "timeout") and value]
        yield from _hooks(" ".join(part if isinstance(part, str) else json.dumps(part) for part in action), event)
    elif node:
        yield f"{event}: {node}" if event else str(node)


def _plugin_facts(field: str, content: Any) -> list[_Finding]:
    if field != "hooks":
        return [("plugin-program", 1, program) for program in describe_programs(field, content)]
    try:
        return [("hook", 1, hook) for hook in _hooks(content)]
    except RecursionError:
        return [("hook", 1, UNREADABLE)]


def _invisible(text: str) -> Iterator[_Finding]:
    if not text.isascii() or "\x1b" in text:
        from skillsearch.loading.invisible import find_invisible  # slow to import, and most files are ASCII

        hidden_first = sorted(find_invisible(text), key=itemgetter(1), reverse=True)
        for line, hides_text, detail in hidden_first[:MAX_INVISIBLE_LINES]:
            yield "hidden-text" if hides_text else "invisible-characters", line, detail
