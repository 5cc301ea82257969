"""A skill's text as a model gets it: arguments filled in, and cut to size."""

import re

from skillsearch.errors import InputError
from skillsearch.loading.bundled import list_files, read_bundled
from skillsearch.routing.budgets import Budgets
from skillsearch.routing.tokens import ASCII_CHARS_PER_TOKEN, estimate_tokens, fitting_chars
from skillsearch.skill import Skill

MAX_LISTED_FILES = 20
NOTE_TOKENS = 60

# "$5.00" is a price, and "\$1" is escaped.
_PLACEHOLDER = re.compile(
    r"(?<!\\)\$(?:(\{CLAUDE_SKILL_DIR\})|ARGUMENTS\[(\d{1,3})\]|(ARGUMENTS)\b|(\d{1,3})\b(?![.,]\d))", re.ASCII
)
# Quotes group words. Unlike in a shell, an apostrophe or a backslash is text.
_ARGUMENT = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")


def fill_in(skill: Skill, arguments: str | None) -> str:
    """The body with its placeholders replaced, in one pass. One that has no value stays as it is."""
    words = ["".join(groups) for groups in _ARGUMENT.findall(arguments or "")]
    placed = False

    def value(match: re.Match[str]) -> str:
        nonlocal placed
        folder, index, whole, short_index = match.groups()
        if folder:
            return str(skill.path.parent) if skill.path else match[0]
        if arguments is None or (not whole and int(index or short_index) >= len(words)):
            return match[0]
        placed = True
        return arguments if whole else words[int(index or short_index)]

    body = _PLACEHOLDER.sub(value, skill.body)
    return f"{body}\n\nARGUMENTS: {arguments}" if words and not placed else body


def write_block(
    skill: Skill, arguments: str | None, file: str | None, offset: int, budgets: Budgets, tool: str | None
) -> str:
    """The `## Skill:` block of a body, or of a file that it bundles. `tool` is how the model can read more."""
    if file and not skill.path:
        raise InputError("it has no folder, so it has no files")
    text = read_bundled(skill.path, file) if file and skill.path else fill_in(skill, arguments)
    if not (isinstance(offset, int) and 0 <= offset < max(len(text), 1)):
        raise InputError(f"the offset must be from 0 to {max(len(text) - 1, 0)}, not {offset!r}")
    heading = f"## Skill: {skill.name}" + (f" ({file})" if file else "")
    listing = ""
    if tool and skill.path and not (file or offset) and (files := list_files(skill.path)):
        shown = ", ".join(files[:MAX_LISTED_FILES]) + ", …" * (len(files) > MAX_LISTED_FILES)
        listing = f"[Bundled files, which {tool} reads with file=: {shown}]"
    part = text[offset : offset + budgets.per_body_char_limit]
    room = budgets.body_token_budget - NOTE_TOKENS - estimate_tokens(heading + listing)
    if len(part) / ASCII_CHARS_PER_TOKEN <= room < estimate_tokens(part):
        part = part[: fitting_chars(part, room)]  # a full part in Chinese is more than any turn could load
    note = ""
    if (end := offset + len(part)) < len(text):
        same = " and the same arguments" if arguments and not file else ""  # they move the offsets
        rest = f"The rest is in {skill.path or 'its code'}"
        how = f"To read on, call {tool} again with offset={end}{same}" if tool else rest
        note = f"[Truncated: cut at character {end} of {len(text)}. {how}.]"
    return "\n\n".join(filter(None, [heading, part, note, listing]))
