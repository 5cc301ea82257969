"""A skill's text as a model gets it: arguments filled in, and cut to size."""

import math
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable

from skillsearch.errors import InputError
from skillsearch.loading.bundled import list_files, read_bundled
from skillsearch.routing.turns import Budgets
from skillsearch.skill import Skill

ASCII_CHARS_PER_TOKEN = 4


def estimate_tokens(text: str) -> int:
    """A quarter for an ASCII character, a half for a Greek or Cyrillic one, and one for a Chinese one."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return math.ceil(len(text.encode("ascii", "ignore")) / ASCII_CHARS_PER_TOKEN + extra_bytes / 2)


def fitting_chars(text: str, tokens: int) -> int:
    """The length of the longest start of `text` that takes no more than `tokens`."""
    return bisect_right(range(1, len(text) + 1), tokens, key=lambda length: estimate_tokens(text[:length]))


MAX_DESCRIPTION_CHARS = 1024  # the open standard's limit
HEADING = "## Available skills"
MORE = "\n({:,} more are not shown.)"


def write_menu(skills: Iterable[Skill], total: int, token_budget: int, tools: Collection[str]) -> tuple[str, int]:
    """As many of the `total` skills as fit, and how many that is. `tools` are those that the model may have."""
    lines = [HEADING]
    if tools:
        lines.append(f"If one fits the request, call {' or '.join(tools)} with its name, and follow it.")
    start = len(lines)
    left = token_budget - estimate_tokens("\n".join(lines) + MORE.format(total))
    for skill in skills:
        line = _line(skill)
        left -= estimate_tokens(f"\n{line}")
        if left < 0:
            break
        lines.append(line)
    shown = len(lines) - start
    return ("\n".join(lines) + (MORE.format(total - shown) if shown < total else "") if shown else ""), shown


def _line(skill: Skill) -> str:
    """One line, whatever the skill holds, so that it cannot pose as another part of the prompt."""
    description = skill.description
    if len(description) > MAX_DESCRIPTION_CHARS:
        description = f"{description[:MAX_DESCRIPTION_CHARS]}…"
    return " ".join(f"- {skill.name}: {description}{' (use_skill only)' * skill.fork}".split())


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
