"""Finds links from a skill's Markdown to files that are not there."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.code_blocks import fence_after
from skillsearch.loading.io import SKILL_FILE, decode_text, is_skill_file, read_regular_file, unify_newlines

MAX_FOLLOWED_FILES = 500  # linked folders can give one file endless names

# A skill's own Markdown. Not a template, whose links are for the files made from it, and not a nested skill.
_FOLLOWED = re.compile(r"(?!\.|(?:assets|examples|templates?)/|.*skill\.md$).*\.md$", re.IGNORECASE)
_TARGET = re.compile(
    r"(?P<code>`++[^`]*+`++)"
    r"|(?<![\w\]\\])\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]"
    r"\( *+(?:<(?P<spaced>[^<>]++)>|(?P<plain>(?:[^\s()]|\([^\s()]*+\))++))"
    r"|^ {0,3}\[[^\[\]^]++\]: ++(?P<defined>\S++)(?= *+(?:$|[\"']))"
)
_OWN_FOLDER = r"(?:\$\{CLAUDE_SKILL_DIR\}|\{baseDir\})/"
# In code, only a path from the skill's own folder or a sibling's Markdown file is taken for a link.
_PATH_IN_CODE = re.compile(rf"(?<![\w/.]){_OWN_FOLDER}[\w./-]+\.\w+(?![\w/<{{$*.-])|(?<=^`)\.\./[\w./-]+\.md(?=`$)")
# A way out of the skill's folder, in any markup or none. A plugin's root lies two folders above its skills.
_MENTION = re.compile(
    r"(?<![\w/.-])(?:(?P<own>"
    + _OWN_FOLDER
    + r")?(?P<up>(?:\.\./)++)|\$\{?CLAUDE_PLUGIN_ROOT\}?/)(?P<rest>\.?\w[\w./-]*+)"
)
_NOT_A_FILE = re.compile(r"^(?:[a-z][\w+.-]*:|[/~@]|www\.)|[<>{}$*|\[\]…\"']|\.\.\.|^[^./]*$", re.IGNORECASE)

_PathTest = Callable[[str], bool]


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


def dead_links(
    files: Mapping[str, bytes], exists: _PathTest = lambda path: False, in_source: _PathTest | None = None
) -> list[Link]:
    """Follow the links from a skill's SKILL.md through its Markdown `files`, and give the first to each missing path.

    Paths are relative, with forward slashes. Of one that is not among `files`, such as `../other/SKILL.md`, `exists`
    says whether it is there all the same, and `in_source` whether it is in the repository that the skill comes from.
    Any mention of one that is in the source counts as a link, in prose, a command or HTML too.
    """
    known = {".", *files} | {path[: slash.start()] for path in files for slash in re.finditer("/", path)}  # folders too
    start = next(filter(is_skill_file, files), SKILL_FILE)

    def links_in(file: str) -> Iterator[Link]:
        text = unify_newlines(decode_text(files.get(file, b"")))
        return chain(find_links(text, file), _mentions(text, file, in_source) if in_source else ())

    return _follow(start, links_in, lambda path: path in known or exists(path))


def dead_links_on_disk(skill_md: str, links: list[Link], project: str) -> list[Link]:
    """`dead_links` for a skill's folder, from the `links` of its SKILL.md. One that works from the `project` lives."""
    if not links:
        return []
    folder, start = os.path.split(skill_md)

    def links_in(file: str) -> Iterable[Link]:
        if file == start:
            return links
        return find_links(unify_newlines(decode_text(read_regular_file(f"{folder}/{file}"))), file)

    def exists(path: str) -> bool:
        places = {f"{folder}/{path}", os.path.normpath(f"{folder}/{path}"), f"{project}/{path}"}
        return any(map(os.path.exists, places))

    return _follow(start, links_in, exists)


def may_link(text: str) -> bool:
    """A quick test that most text without a link fails."""
    return "](" in text or "]:" in text or "}/" in text or "`../" in text


def _follow(start: str, links_in: Callable[[str], Iterable[Link]], exists: _PathTest) -> list[Link]:
    waiting = [start]
    seen = {start}
    dead = []
    for file in waiting:  # grows as links are followed
        with suppress(OSError, InputError, SkillFileError):
            for link in links_in(file):
                if link.path in seen:
                    continue
                seen.add(link.path)
                if not exists(link.path):
                    dead.append(link)
                elif _FOLLOWED.match(link.path) and len(waiting) < MAX_FOLLOWED_FILES:
                    waiting.append(link.path)
    return dead


def find_links(text: str, file: str) -> Iterator[Link]:
    """The relative links of a Markdown file. Examples in code and placeholders such as `(url)` are left out."""
    fence = ""
    for number, line in enumerate(text.split("\n"), 1):
        if not (may_link(line) or "```" in line or "~~~" in line):
            continue
        fence = fence_after(line, fence)
        targets = _PATH_IN_CODE.findall(line) if fence else _targets(line)
        for target in targets:
            own = re.match(_OWN_FOLDER, target)
            address = target[own.end() :] if own else target
            path = unquote(re.split("[#?]", address)[0]).replace("\\", "/")
            if not _NOT_A_FILE.search(path):
                start = "" if own else posixpath.dirname(file)
                yield Link(file, number, target, posixpath.normpath(posixpath.join(start, path)))


def _mentions(text: str, file: str, in_source: _PathTest) -> Iterator[Link]:
    for number, line in enumerate(text.split("\n"), 1):
        if "/" not in line:
            continue
        for match in _MENTION.finditer(line):
            start = posixpath.dirname(file) if match["up"] and not match["own"] else ""
            path = posixpath.normpath(posixpath.join(start, match["up"] or "../../", match["rest"].rstrip(".")))
            if path.startswith("../") and in_source(path):
                yield Link(file, number, match[0].rstrip("."), path)


def _targets(line: str) -> Iterator[str]:
    for match in _TARGET.finditer(line):
        if match["code"]:
            yield from _PATH_IN_CODE.findall(match[0])
        else:
            yield match["spaced"] or match["plain"] or match["defined"]
