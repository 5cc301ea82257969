"""A skill's `paths`: the patterns of the files that it is for, set against the files that a message names."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillsearch.frontmatter.fields import as_items, canonical_fields
from skillsearch.skill import Skill

MAX_WORDS = 200  # with a dot or a slash. A message with more names too many files to rule a skill out
# A word that ends in one of these names a file even if there is none yet. `errors.Is` and `example.com` do not.
EXTENSIONS = frozenset(
    """bash c cc cjs cpp cs css csv cxx dart docx erl ex exs go gradle graphql h hpp hs html ini ipynb java js json jsx
    kt kts lua md mdx mjs pdf php pl pptx proto ps1 py pyi rb rs sass scala scss sh sql svelte swift tex tf toml ts tsx
    txt vue xlsx xml yaml yml zig""".split()  # noqa: SIM905
)

# Left to `re` to compile on first use: few skills have `paths`.
_WORD = r"(?:[A-Za-z]:[/\\])?[\w.~/\\\[\]+-]++(?!\()"  # `res.json()` is a call
_NO_FILE = r"\b\w++://\S+|(?<![\w./\\-])(?:[A-Z]\w*+|node|next|vue)\.js\b"  # an address; a library such as Node.js
_BETWEEN_PATTERNS = r"[,\n](?![^{}]*\})"


def is_for_other_files(skill: Skill, message: str, levels: Sequence[Path]) -> bool:
    """Whether the message names files, and the skill's `paths` match none. A skill that it names is never ruled out.

    `levels` are the working folder and those above it in the project.
    """
    patterns = _patterns(skill)
    if not patterns or re.search(rf"(?<![\w-]){re.escape(skill.name.rpartition(':')[2])}(?![\w-])", message):
        return False
    found = re.findall(_WORD, re.sub(_NO_FILE, " ", message))
    words = {word.rstrip(".").replace("\\", "/") for word in found}
    words = {word for word in words if "." in word or "/" in word}
    if len(words) > MAX_WORDS:
        return False
    files = [word for word in words if _is_file(word, levels)]
    return bool(files) and not any(_may_match(word, patterns, levels) for word in words)


def _patterns(skill: Skill) -> list[str]:
    value = canonical_fields(skill.frontmatter).get("paths")
    items = re.split(_BETWEEN_PATTERNS, value) if isinstance(value, str) else as_items(value)
    return list(filter(None, (item.strip().strip("\"'").removeprefix("./") for item in items)))


def _is_file(word: str, levels: Sequence[Path]) -> bool:
    return os.path.splitext(word)[1][1:] in EXTENSIONS or any(os.path.isfile(level / word) for level in levels)


def _may_match(word: str, patterns: list[str], levels: Sequence[Path]) -> bool:
    from wcmatch import glob

    if "/" not in word and not any(os.path.exists(level / word) for level in levels):  # it may lie in any folder
        patterns = [_without_folders(pattern) for pattern in patterns if not pattern.startswith("!")]
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.NEGATE | glob.IGNORECASE | glob.FORCEUNIX
    globs = [each for pattern in patterns for each in _globs(pattern)]
    try:
        return any(glob.globmatch(path, globs, flags=flags) for path in _in_project(word, levels))
    except Exception:  # it has no common class for patterns that it cannot use, such as too many braces
        return True


def _without_folders(pattern: str) -> str:
    name = pattern.rpartition("/")[2]
    return name if "." in name and "}" not in name.partition("{")[0] else "*"


def _globs(pattern: str) -> list[str]:
    """As in .gitignore, a folder stands for all in it, and a pattern with no slash matches at any depth."""
    sign = "!" if pattern.startswith("!") else ""
    path = pattern.removeprefix("!").rstrip("/")
    path = path.lstrip("/") if "/" in path else f"**/{path}"
    return [f"{sign}{path}", f"{sign}{path}/**"]


def _in_project(word: str, levels: Sequence[Path]) -> Iterator[str]:
    """What a path may be from each level, since a skill's patterns start at the folder that holds its `.claude`."""
    yield os.path.normpath(word).replace(os.sep, "/").lstrip("./") if word.startswith(("/", "../")) else word
    place = Path(os.path.realpath(levels[0] / os.path.expanduser(word)))
    yield from (place.relative_to(level).as_posix() for level in levels if place.is_relative_to(level))
