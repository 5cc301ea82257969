"""Finding where the frontmatter begins and ends."""

import re
from typing import NamedTuple

from skillsearch.errors import SkillFileError
from skillsearch.loading.fields import KNOWN_KEY

MAX_PREAMBLE_LINES = 10

_RULE = r"(?:-{3,}+|[—–][-—–]*+)[^\S\n]*+"
_OPENING = re.compile(rf"( *+){_RULE}(?:ya?ml|#.*+)?(?:\n|\Z)")
_CLOSING = re.compile(r"\n( *+)(?:\.\.\.\n---|\.\.\.|-{3,}+|[—–][-—–]*+)[^\S\n]*+(?:#.*+)?(?:\n|\Z)")
_COMMENTS = re.compile(
    r"(?:[\s\ufeff\u200b]*+<!--(?:[^-]++|-(?!->))*+-->)*+(?:(?:[^\S\n]|[\ufeff\u200b])*+\n)*+\ufeff*+"
)
_FIELD = re.compile(rf"(?:{KNOWN_KEY}):")
# A title or a pasted header above the fence; or a chat's code block around the file, but not around an example in it.
_PREAMBLE = re.compile(rf"```\w*+\n|(?:(?! *+(?:```|~~~|---\s)).*+\n){{1,{MAX_PREAMBLE_LINES}}}+")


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
    first = comments.end() if (comments := _COMMENTS.match(text)) else 0
    late = "other tools see no frontmatter unless '---' is the first line; move what is above it into the body"
    if opening := _OPENING.match(text, first):
        return _close(text, opening, 0, late)
    if _FIELD.match(text, first):
        end = _CLOSING.search(text, first, len(text.split("\n\n#", 1)[0]) + 1) or re.compile(r"\n\n|\Z").search(
            text, first
        )
        assert end
        return Fences(
            0, first, end.start() + 1, end.end(), "a '---' is missing; put one above and one below the fields"
        )
    preamble = _PREAMBLE.match(text, first)
    if preamble and (opening := _OPENING.match(text, preamble.end())) and _FIELD.match(text, opening.end()):
        return _close(text, opening, 0 if text.startswith("```", first) else preamble.end(), late)
    return None


def unclosed(line: int) -> SkillFileError:
    return SkillFileError("its frontmatter is never closed; add a line of '---' after the last field", line)


def _close(text: str, opening: re.Match[str], above: int, fault: str) -> Fences:
    at = opening.end() - 1
    while closing := _CLOSING.search(text, at):
        if len(closing[1]) <= len(opening[1]):  # a rule further in is part of a value
            if not fault and (opening[0].rstrip() != "---" or not closing[0].rstrip().endswith(("\n---", "..."))):
                fault = "write each fence as exactly '---'"
            return Fences(above, opening.end(), closing.start() + 1, closing.end(), fault)
        at = closing.start() + 1
    raise unclosed(text.count("\n", 0, opening.start()) + 1)
