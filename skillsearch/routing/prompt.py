"""The text that a router gives a model: menus, and skills' bodies with their placeholders filled in."""

import math
import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from skillsearch.errors import InputError
from skillsearch.loading.bundled import list_files, read_bundled
from skillsearch.render import escape, fill_folders, skill_line
from skillsearch.routing.turns import Budgets
from skillsearch.skill import Skill
from skillsearch.tools.paging import Pager

ASCII_CHARS_PER_TOKEN = 4
MIN_PART_CHARS = 8192  # a token budget too small for this much English refuses a long body instead of cutting it
MAX_LISTED_FILES = 20
MENU_HEADING = "## Available skills"
BLOCK_HEADING = "## Skill: "
FORK_NOTE = "use_skill only"
MORE = "\n({:,} more are not shown.)"

_MENU = re.compile(rf"{MENU_HEADING}\n(?:If one fits.*\n)?((?:- .*\n?)+)")
BLOCK = re.compile(rf"{BLOCK_HEADING}(.{{1,300}}?)(?:\n|\\n\\n)")  # use_skill's block arrives inside JSON
# Quotes group words. Unlike in a shell, an apostrophe or a backslash is text.
_ARGUMENT = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
# "$5.00" is a price, not the sixth argument.
_PLACEHOLDER = r"""(?P<slashes>(?<!\\)\\*+)\$(?:ARGUMENTS\[(?P<item>\d{1,3})\]|(?P<all>ARGUMENTS)\b
    |(?P<index>\d{1,3})\b(?![.,]\d)|(?P<name>NAMES)(?![\w\[])|(?P<price>\d))
    |(?P<folder>(?<!\\)\$\{CLAUDE_\w+\}|\{baseDir\})"""


def estimate_tokens(text: str) -> int:
    """A quarter for an ASCII character, a half for a Greek or Cyrillic one, and one for a Chinese one."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return math.ceil(len(text.encode("ascii", "ignore")) / ASCII_CHARS_PER_TOKEN + extra_bytes / 2)


def line_tokens(line: str) -> int:
    return estimate_tokens(f"\n{line}")


def lines_within(lines: Iterable[str], token_budget: float) -> list[str]:
    """The first lines, as many as fit."""
    kept = []
    for line in lines:
        token_budget -= line_tokens(line)
        if token_budget < 0:
            break
        kept.append(line)
    return kept


def how_to_load(tools: Collection[str]) -> str:
    return f"If one fits the request, call {' or '.join(tools)} with its name, and follow it." if tools else ""


def write_menu(skills: Collection[Skill], token_budget: int, tools: Collection[str]) -> tuple[str, int]:
    """A menu of as many of `skills` as fit, and how many that is. `tools` can load them."""
    heading = "\n".join(filter(None, [MENU_HEADING, how_to_load(tools)]))
    left = token_budget - estimate_tokens(heading + MORE.format(len(skills)))
    described = (skill_line(skill.name, skill.description, note=FORK_NOTE if skill.fork else "") for skill in skills)
    lines = lines_within(described, left)
    if not lines:
        return "", 0
    more = MORE.format(len(skills) - len(lines)) if len(lines) < len(skills) else ""
    return "\n".join([heading, *lines]) + more, len(lines)


def find_sent(names: Collection[str], context: Iterable[str]) -> tuple[set[str], set[str]]:
    """Which of `names` the texts of `context` list in a menu, and which they hold the body of."""
    text = "\n".join(context) if names else ""
    menus = "".join(f"\n{menu}" for menu in _MENU.findall(text))
    blocks = BLOCK.findall(text)
    listed = {name for name in names if f"\n- {escape(name)}: " in menus}
    loaded = {name for name in names if escape(name) in blocks}
    return listed, loaded


def fill_in(skill: Skill, arguments: str | None, project: Path | None = None) -> str:
    """The body with its placeholders filled in by Claude Code's rules. Without `arguments`, only the folders are.

    It takes one pass, so that nothing in an argument or a path is taken for a placeholder.
    """
    if arguments is None:
        return fill_folders(skill.body, skill, project)
    words = ["".join(groups) for groups in _ARGUMENT.findall(arguments)]
    declared = skill.frontmatter.get("arguments")
    names = list(map(str, declared)) if isinstance(declared, list) else re.findall(r"[^\s,]+", str(declared or ""))
    placed = False

    def value(match: re.Match[str]) -> str:
        nonlocal placed
        if match["folder"]:
            return fill_folders(match[0], skill, project)
        if match["slashes"] == "\\":
            return match[0][1:]
        index = match["item"] or match["index"]
        if match["price"] or (index and int(index) >= len(words)):
            return match[0]
        placed = True
        place = names.index(match["name"]) if match["name"] else int(index or 0)
        return match["slashes"] + (arguments if match["all"] else "".join(words[place : place + 1]))

    choices = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True))) or "(?!)"
    body = re.sub(_PLACEHOLDER.replace("NAMES", choices), value, skill.body, flags=re.ASCII | re.VERBOSE)
    return f"{body}\n\nARGUMENTS: {arguments}" if words and not placed else body


def write_block(
    skill: Skill,
    project: Path,
    budgets: Budgets,
    tool: str | None,
    arguments: str | None = None,
    file: str | None = None,
    offset: int = 0,
) -> str:
    """The `## Skill:` block of a body, or of a file that it bundles. `tool` is how the model can read more."""
    if file and not skill.path:
        raise InputError("it has no folder, so it has no files")
    text = read_bundled(skill.path, file) if file and skill.path else fill_in(skill, arguments, project)
    pager = Pager(text, offset, file)
    heading = BLOCK_HEADING + escape(f"{skill.name} ({file})" if file else skill.name)
    footer = "" if file else _footer(skill, tool, with_files=offset == 0)

    def read_on(end: int) -> str:
        if not tool:
            return f"The rest is in {escape(str(skill.path or 'its code'))}"
        same = " and the same arguments" if arguments and not file else ""  # they move the offsets
        return f"To read on, call {tool} again with offset={end}{same}"

    @cache
    def block(length: int) -> str:
        end = pager.cut_point(length)
        note = ""
        if end < len(text):
            note = f"[Truncated: cut at character {end} of {len(text)}. {pager.remaining(end)}{read_on(end)}.]"
        return "\n\n".join(filter(None, [heading, pager.page(end), note, footer]))

    # If no useful part fits the token budget, the block is left too long, and the turn refuses it.
    most = min(budgets.per_body_char_limit, len(text) - offset)
    if min(most, MIN_PART_CHARS) > ASCII_CHARS_PER_TOKEN * budgets.body_token_budget:
        return block(most)
    length = pager.fitting_chars(most, budgets.body_token_budget, lambda chars: estimate_tokens(block(chars)))
    return block(length or most)


def _footer(skill: Skill, tool: str | None, with_files: bool) -> str:
    """Where the body's relative paths start, and which files `tool` can read."""
    if not skill.path:
        return ""
    files = list_files(skill.path) if tool and with_files else []
    shown = ", ".join(files[:MAX_LISTED_FILES])
    if len(files) > MAX_LISTED_FILES:
        shown += ", …"
    listing = f"\n[Bundled files, which {tool} reads with file=: {escape(shown)}]" if files else ""
    return f"[The skill's folder, where its relative paths start: {escape(str(skill.path.parent))}]{listing}"
