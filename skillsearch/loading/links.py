"""Finds links from a skill's Markdown to files that are not there."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from skillsearch.errors import InputError
from skillsearch.loading.io import decode_text, is_skill_file, unify_newlines

TEMPLATE_FOLDERS = ("assets/", "examples/", "template/", "templates/")  # their links are for the files made from them

_FENCE = re.compile(r"[\s>]*+(`{3,}+(?!.*`)|~{3,}+)(.*)")
_TARGET = re.compile(
    r"(?P<code>`++[^`]*+`++)"
    r"|(?<![\w\]\\])\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]"
    r"\( *+(?:<(?P<spaced>[^<>]++)>|(?P<plain>(?:[^\s()]|\([^\s()]*+\))++))"
    r"|^ {0,3}\[[^\[\]^]++\]: ++(?P<defined>\S++)(?= *+(?:$|[\"']))"
)
_OWN_FOLDER = r"(?:\$\{CLAUDE_SKILL_DIR\}|\{baseDir\})/"
_PATH_IN_CODE = re.compile(rf"(?<![\w/.]){_OWN_FOLDER}[\w./-]+\.\w+(?![\w/<{{$*.-])|(?<=^`)\.\./[\w./-]+\.md(?=`$)")
_NOT_A_FILE = re.compile(r"^(?:[a-z][\w+.-]*:|[/~@]|www\.)|[<>{}$*|\[\]…\"']|\.\.\.|^[^./]*$", re.IGNORECASE)


class Link(NamedTuple):
    """A link to a file. `target` is as it was typed, and `path` leads there from the skill's folder."""

    file: str
    line: int
    target: str
    path: str

    @property
    def message(self) -> str:
        """What is wrong with the link, if it is dead."""
        place = "outside the skill's folder" if self.path.startswith("../") else "missing"
        return f"{self.file}:{self.line} links to {self.target}, which is {place}"


def dead_links(files: Mapping[str, bytes], exists: Callable[[str], bool] = lambda path: False) -> list[Link]:
    """Follow the links from a skill's SKILL.md through its Markdown files.

    Args:
        files: The content of each of the skill's files, by relative path with forward slashes.
        exists: Says whether a path that is not among `files`, such as `../other/SKILL.md`, is there all the same.

    Returns:
        The first link to each path that leads nowhere.
    """
    folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path)} | {"."}
    waiting = list(filter(is_skill_file, files))
    seen, dead = set(waiting), []
    for file in waiting:  # grows as links are followed
        with suppress(InputError):
            for link in find_links(decode_text(files[file]), file):
                if link.path in seen:
                    continue
                seen.add(link.path)
                if link.path in files:
                    waiting += [link.path] * (link.path.endswith(".md") and not link.path.startswith(TEMPLATE_FOLDERS))
                elif link.path not in folders and not exists(link.path):
                    dead.append(link)
    return dead


def find_links(text: str, file: str) -> Iterator[Link]:
    """The relative links of a Markdown file. Examples in code and placeholders such as `(url)` are left out."""
    fence = ""
    for number, line in enumerate(unify_newlines(text).split("\n"), 1):
        if mark := _FENCE.match(line):
            fence = mark[1] if not fence else "" if mark[1].startswith(fence) and not mark[2].strip() else fence
        for target in _PATH_IN_CODE.findall(line) if fence else _targets(line):
            own = re.match(_OWN_FOLDER, target)
            path = unquote(re.split("[#?]", target[own.end() if own else 0 :])[0]).replace("\\", "/")
            if not _NOT_A_FILE.search(path):
                path = posixpath.normpath(posixpath.join("" if own else posixpath.dirname(file), path))
                yield Link(file, number, target, path)


def _targets(line: str) -> Iterator[str]:
    if "]" in line or "/" in line:
        for match in _TARGET.finditer(line):
            yield from _PATH_IN_CODE.findall(match[0]) if match["code"] else [match[match.lastgroup or 0]]
