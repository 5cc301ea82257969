"""Finding where the frontmatter begins and ends."""

import re
from typing import NamedTuple

from skillsearch.errors import SkillFileError
from skillsearch.loading.fields import KNOWN_KEY
from skillsearch.loading.scalars import matched

MAX_PREAMBLE_LINES = 10
HTML_COMMENT = r"<!--(?:[^-]++|-(?!->))*+-->"

_RULE = r"-{3,}+|[—–][-—–]*+"  # editors turn three hyphens into a dash
_OPENING = re.compile(rf"( *+)(?:{_RULE})[^\S\n]*+(?:ya?ml|#.*+)?(?:\n|\Z)")
_CLOSING = re.compile(rf"\n( *+)(?:\.\.\.\n---|(?<=\n)\.\.\.|{_RULE})[^\S\n]*+(?:#.*+)?(?:\n|\Z)")
_COMMENTS = re.compile(rf"(?:[\s\ufeff\u200b]*+{HTML_COMMENT})*+(?:[ \t\xa0\ufeff\u200b]*+\n)*+[\ufeff\u200b]*+")
_FIELD = re.compile(rf"(?:{KNOWN_KEY}):")
_UNOPENED = re.compile(rf"(?:```ya?ml\n)?((?={_FIELD.pattern})(?:(?!---|```).++(?:\n|\Z))++)(?:\n*+(?:---|```).*+\n?)?")
# A title or a pasted header above the fence; or a chat's code block around the file, but not around an example in it.
_PREAMBLE = re.compile(rf"```\w*+\n|(?:(?! *+(?:```|~~~|---\s)).*+\n){{1,{MAX_PREAMBLE_LINES}}}+")
# A heading and then prose. Between the fences, it means that the real one is missing and a rule stood in.
_SECTION = re.compile(r"\n\n#{1,6} .*+\n++(?![\w-]++:|[\s#]|\Z)")


class Fences(NamedTuple):
    """Offsets: the text above `above` and from `below` on is the body, and `start` to `end` is the frontmatter."""

    above: int
    start: int
    end: int
    below: int
    fault: str = ""


def find_fences(text: str) -> Fences | None:
    """Raises `SkillFileError` when the frontmatter is never closed."""
    if opening := _OPENING.match(text):
        return _close(text, opening, 0, "")
    first = matched(_COMMENTS, text, 0).end()
    late = "other tools see no frontmatter unless '---' is the first line; move what is above it into the body"
    if opening := _OPENING.match(text, first):
        return _close(text, opening, 0, late)
    if fields := _UNOPENED.match(text, first):
        return Fences(0, *fields.span(1), fields.end(), "a '---' is missing; put one above and one below the fields")
    preamble = _PREAMBLE.match(text, first)
    if preamble and (opening := _OPENING.match(text, preamble.end())) and _FIELD.match(text, opening.end()):
        return _close(text, opening, 0 if text.startswith("```", first) else preamble.end(), late)
    return None


def require_no_body(source: str, line: int) -> None:
    """Refuse frontmatter, already known not to be YAML, that runs on into the body."""
    if _SECTION.search(source) and not _FIELD.match(source.rstrip().rpartition("\n")[2]):
        raise _unclosed(line)


def _close(text: str, opening: re.Match[str], above: int, fault: str) -> Fences:
    at = opening.end() - 1
    while closing := _CLOSING.search(text, at):
        if len(closing[1]) <= len(opening[1]) + 1:  # a rule further in is part of a value
            if not fault and (opening[0].rstrip() != "---" or not closing[0].rstrip().endswith(("\n---", "..."))):
                fault = "write each fence as exactly '---'"
            return Fences(above, opening.end(), closing.start() + 1, closing.end(), fault)
        at = closing.start() + 1
    raise _unclosed(text.count("\n", 0, opening.start()) + 1)


def _unclosed(line: int) -> SkillFileError:
    return SkillFileError("its frontmatter is never closed; add a line of '---' after the last field", line)
