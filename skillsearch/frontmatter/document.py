"""Splits a SKILL.md into its fields and its body, at the `---` lines that fence the frontmatter."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from skillsearch.errors import SkillFileError
from skillsearch.frontmatter.examples import keep_examples_as_typed
from skillsearch.frontmatter.fields import KNOWN_KEY, canonical
from skillsearch.frontmatter.yaml import MAX_FRONTMATTER_BYTES, QUOTED, InvalidYamlError, Scanner, require_match

MAX_PREAMBLE_LINES = 10
_HTML_COMMENT = r"<!--(?:[^-]++|-(?!->))*+-->"

_RULE = r"-{3,}+|[—–][-—–]*+"  # editors turn three hyphens into a dash
_OPENING = re.compile(rf"( *+)(?:{_RULE})[^\S\n]*+(?:ya?ml|#.*+)?(?:\n|\Z)")
_CLOSING = re.compile(rf"\n( *+)(?:\.\.\.\n---|(?<=\n)\.\.\.|{_RULE})[^\S\n]*+(?:#.*+)?(?:\n|\Z)")
_EXACT_CLOSING = re.compile(r"\n(?:\.\.\.\n)?---(?!\S)")
_QUOTED_VALUE = re.compile(rf"^[\w-]++: ++(?:{QUOTED}) *+$", re.MULTILINE)
_COMMENTS = re.compile(rf"(?:[\s\ufeff\u200b]*+{_HTML_COMMENT})*+(?:[ \t\xa0\ufeff\u200b]*+\n)*+[\ufeff\u200b]*+")
_FIELD = re.compile(rf"(?:{KNOWN_KEY}):")
_UNOPENED = re.compile(rf"(?:```ya?ml\n)?((?={_FIELD.pattern})(?:(?!---|```).++(?:\n|\Z))++)(?:\n*+(?:---|```).*+\n?)?")
# Above the opening fence: a title or a pasted header, or the start of a code block around the whole file.
_PREAMBLE = re.compile(rf"```\w*+\n|(?:(?! *+(?:```|~~~|---\s)).*+\n){{1,{MAX_PREAMBLE_LINES}}}+")
# A heading and then prose. Between the fences, it means the closing one is missing and we found a rule in the body.
_SECTION = re.compile(r"\n\n#{1,6} .*+\n++(?![\w-]++:|[\s#]|\Z)")
_KEY_AND_COLON = re.compile(r"\A[^:：=]*+.")


@dataclass
class Frontmatter:
    """A parsed SKILL.md. Lines count from 1, in the whole file."""

    text: str  # the whole file
    fields: dict[str, Any]
    body: str
    source: str = ""  # the text between the fences
    fences: tuple[int, int] | None = None  # the lines of the two `---`
    repairs: list[tuple[int, str]] = field(default_factory=list)  # a line, and what was wrong there with its fix
    is_yaml: bool = True
    starts: list[tuple[str, int]] = field(default_factory=list)  # each top-level key, and its offset in `source`

    @cached_property
    def spans(self) -> dict[str, tuple[int, int]]:
        """Each top-level key's first and last line, without the comments and blank lines after it."""
        spans = {}
        line = self.fences[0] + 1 if self.fences else 1
        counted = 0
        for key, (start, end) in sorted(self._extents.items(), key=lambda extent: extent[1]):
            line += self.source.count("\n", counted, start)
            counted = start
            lines = self.source[start:end].rstrip().split("\n")
            margin = " " * (start - self.source.rfind("\n", 0, start) - 1)
            while len(lines) > 1 and (not lines[-1].strip() or lines[-1].removeprefix(margin).startswith("#")):
                lines.pop()
            spans[key] = (line, line + len(lines) - 1)
        return spans

    def line_of(self, key: str) -> int:
        """The line of a top-level key, or 1 if it is missing."""
        return self.spans.get(key, (1, 1))[0]

    def typed(self, key: str) -> str:
        """A top-level key's value as it was typed, with its quotes and comments."""
        start, end = self._extents.get(key, (0, 0))
        return _KEY_AND_COLON.sub("", self.source[start:end], 1).strip()

    @cached_property
    def _extents(self) -> dict[str, tuple[int, int]]:
        ends = [*(start for _, start in self.starts[1:]), len(self.source)]
        return {key: (start, end) for (key, start), end in zip(self.starts, ends, strict=False)}


def parse_frontmatter(text: str) -> Frontmatter:
    """Read a SKILL.md with LF line ends. Invalid YAML is repaired, and without frontmatter all of it is the body.

    Raises `SkillFileError` if the frontmatter is never closed, or is past a limit.
    """
    fences = _find_fences(text)
    if fences is None:
        return Frontmatter(text, {}, text)
    source = text[fences.start : fences.end].removesuffix("\n") + "\n"
    opening = text.count("\n", 0, fences.start)
    if len(source) * 4 > MAX_FRONTMATTER_BYTES and len(source.encode()) > MAX_FRONTMATTER_BYTES:
        raise SkillFileError(f"its frontmatter is over {MAX_FRONTMATTER_BYTES >> 10} KB; move text into the body")
    closing = opening + text.count("\n", fences.start, fences.end) + 1
    document = Frontmatter(text, {}, text[: fences.above] + text[fences.below :], source, (opening, closing))
    try:
        scanner = Scanner(source)
        fields = scanner.document()
        if not isinstance(fields, dict):
            raise InvalidYamlError
        document.fields = fields
        document.starts = scanner.keys
    except InvalidYamlError:
        _repair(document, opening + 1)
        if not document.fields:  # two rules around prose
            return Frontmatter(text, {}, text)
    if len(document.starts) != len(document.fields):
        repeated = [key for key, count in Counter(key for key, _ in document.starts).items() if count > 1]
        document.repairs += [(document.line_of(key), f"'{key}' is given more than once; keep one") for key in repeated]
    _keep_hash_in_description(document)
    if "xamples:" in source:
        _keep_examples(document)
    if fences.fault:
        document.repairs.insert(0, (max(opening, 1), fences.fault))
    return document


class _Fences(NamedTuple):
    """Offsets: the text above `above` and from `below` on is the body, and `start` to `end` is the frontmatter."""

    above: int
    start: int
    end: int
    below: int
    fault: str = ""


def _find_fences(text: str) -> _Fences | None:
    """Where the frontmatter is, if there is any. Raises `SkillFileError` if it is never closed."""
    if opening := _OPENING.match(text):
        return _close(text, opening, 0, "")
    first = require_match(_COMMENTS, text, 0).end()
    late = "other tools see no frontmatter unless '---' is the first line; move what is above it into the body"
    if opening := _OPENING.match(text, first):
        return _close(text, opening, 0, late)
    if fields := _UNOPENED.match(text, first):
        return _Fences(0, *fields.span(1), fields.end(), "a '---' is missing; put one above and one below the fields")
    preamble = _PREAMBLE.match(text, first)
    if preamble and (opening := _OPENING.match(text, preamble.end())) and _FIELD.match(text, opening.end()):
        return _close(text, opening, 0 if text.startswith("```", first) else preamble.end(), late)
    return None


def _close(text: str, opening: re.Match[str], above: int, fault: str) -> _Fences:
    closings = _closings(text, opening)
    closing = next(closings, None)
    if closing is None:
        raise _unclosed(text.count("\n", 0, opening.start()) + 1)
    if not _EXACT_CLOSING.match(closing[0]):  # the line may be part of a value
        exact = next((later for later in closings if _EXACT_CLOSING.match(later[0])), None)
        if exact and _is_in_value(text[opening.end() : exact.start() + 1], closing.start() - opening.end()):
            closing = exact
    if not fault and (opening[0].rstrip() != "---" or not closing[0].rstrip().endswith(("\n---", "..."))):
        fault = "write each fence as exactly '---'"
    return _Fences(above, opening.end(), closing.start() + 1, closing.end(), fault)


def _closings(text: str, opening: re.Match[str]) -> Iterator[re.Match[str]]:
    at = opening.end() - 1
    while closing := _CLOSING.search(text, at):
        if len(closing[1]) <= len(opening[1]) + 1:  # an indented rule is part of a value
            yield closing
        at = closing.start() + 1


def _is_in_value(source: str, offset: int) -> bool:
    """Whether `source` is frontmatter as a whole: it is valid YAML, or `offset` lies between a value's quotes."""
    if len(source) > MAX_FRONTMATTER_BYTES:
        return False
    with suppress(InvalidYamlError, SkillFileError):
        return isinstance(Scanner(source).document(), dict)
    return any(value.start() < offset < value.end() - 1 for value in _QUOTED_VALUE.finditer(source))


def _unclosed(line: int) -> SkillFileError:
    return SkillFileError("its frontmatter is never closed; add a line of '---' after the last field", line)


def _repair(document: Frontmatter, first_line: int) -> None:
    from skillsearch.frontmatter.repair import YamlRepairer  # few files need it

    source = document.source
    if _SECTION.search(source) and not _FIELD.match(source.rstrip().rpartition("\n")[2]):  # it runs on into the body
        raise _unclosed(max(first_line - 1, 1))
    repairer = YamlRepairer()
    document.fields = repairer.document(source, first_line)
    document.is_yaml = False
    document.repairs = sorted(repairer.repairs) or [(first_line, "the frontmatter is not valid YAML; simplify it")]
    offsets = [line.end() for line in re.finditer(r"^[^\S\n]*", source, re.MULTILINE)]
    document.starts = [(key, offsets[line - first_line]) for key, line in repairer.keys]


def _keep_hash_in_description(document: Frontmatter) -> None:
    """Authors who write `#channel` or `issue #12` in a one-line description do not mean a comment."""
    value = document.fields.get("description")
    if isinstance(value, str) and "#" in document.source:
        line = document.typed("description").partition("\n")[0].rstrip()
        cut = line[len(value) :].lstrip()
        if line.startswith(value) and cut.startswith("#") and (value or cut[1:2].isalnum()):
            document.fields["description"] = line


def _keep_examples(document: Frontmatter) -> None:
    for key, (start, end) in document._extents.items():
        if canonical(key) == "examples":
            keep_examples_as_typed(document.fields, document.source[start:end])
        elif canonical(key) == "metadata" and isinstance(document.fields.get(key), dict):
            keep_examples_as_typed(document.fields[key], document.source[start:end])
