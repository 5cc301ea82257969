"""How a skill's text is written for a model or a result line.

Skills are other people's text. Their names, descriptions and paths must not pose as another line or another part of
the prompt, and nothing in them may be readable to a model but invisible to a person.
"""

import os
import re
from pathlib import Path

from skillsearch.skill import Skill

MAX_DESCRIPTION_CHARS = 1024  # the open standard's limit

_TAG_START = re.compile(r"<(?=\s*+/|[^\W\d]|[|!?｜])")  # not the one in "x < 5"
# Python calls these printable, but they draw nothing: variation selectors, fillers and the grapheme joiner.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
# Emoji, Persian and Indic text need a presentation selector or a joiner after a character. A run of them hides data.
_UNUSUAL = re.compile(r"[0-9#*]\ufe0f\u20e3|([^\t\n -~])(\ufe0f\u200d|[\ufe0e\ufe0f\u200c\u200d])?")
_FOLDER = re.compile(r"(?<!\\)\$\{CLAUDE_(SKILL_DIR|PROJECT_DIR|PLUGIN_ROOT)\}|\{baseDir\}")


def reveal(text: str) -> str:
    """Show control and invisible characters as escapes such as `\\u200b`. Line feeds, tabs and tags stay."""
    if text.replace("\n", "").replace("\t", "").isprintable() and (text.isascii() or not _BLANK.search(text)):
        return text
    return _UNUSUAL.sub(_reveal_match, text)


def _reveal_match(match: re.Match[str]) -> str:
    char = match[1]
    if char is None or (char.isprintable() and not _BLANK.match(char)):
        return match[0]
    is_visible_space = char in "\xa0\u202f\u3000" and not match[2]
    return char if is_visible_space else ascii(match[0])[1:-1]


def escape_tags(text: str) -> str:
    """`reveal`, and write the `<` that opens a tag as `&lt;`."""
    return _TAG_START.sub("&lt;", reveal(text))


def escape(text: str) -> str:
    """`escape_tags`, on one line: line feeds and tabs become escapes too. For names and paths."""
    return escape_tags(text).replace("\n", "\\n").replace("\t", "\\t")


def summary(text: str, max_chars: int = MAX_DESCRIPTION_CHARS) -> str:
    """Prose as one escaped line of at most `max_chars` characters. A cut falls between words and ends in "…"."""
    line = escape(" ".join(text.split(None, max_chars)[:max_chars])[: max_chars + 1])
    if len(line) <= max_chars:
        return line
    words = line[:max_chars].rpartition(" ")[0]
    kept = words if len(words) > max_chars // 2 else line[: max(max_chars - 1, 0)]
    return f"{kept}…"


def skill_line(name: str, description: str, max_chars: int = MAX_DESCRIPTION_CHARS, note: str = "") -> str:
    """A menu's line, `- name: summary (note)`. `max_chars` limits the summary."""
    line = f"- {escape(name)}: {summary(description, max_chars)}"
    return f"{line} ({escape(note)})" if note else line


def fill_folders(text: str, skill: Skill, project: Path | None = None) -> str:
    """Fill in the hosts' placeholders for the skill's, the project's and the plugin's folder, where they are known."""
    if "${CLAUDE_" not in text and "{baseDir}" not in text:
        return text
    folders = {"PROJECT_DIR": project}
    if skill.path:
        folders |= {"SKILL_DIR": skill.path.parent, "PLUGIN_ROOT": _plugin_root(skill.path, skill.scope)}
    return _FOLDER.sub(lambda match: str(folders.get(match[1] or "SKILL_DIR") or match[0]), text)


def _plugin_root(skill_md: Path, scope: str) -> Path | None:
    for folder in skill_md.parents:
        if os.path.isdir(folder / ".claude-plugin"):  # noqa: PTH112 - Path.is_dir raises without permission
            return folder
        if scope == "plugin" and folder.name == "skills":  # a plugin needs no manifest
            return folder.parent
    return skill_md.parent if scope == "plugin" else None
