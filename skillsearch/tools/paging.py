"""Giving a model a long text in pages: where to cut it, and which sections remain."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from skillsearch._util.text import check_offset
from skillsearch.loading.code_blocks import fence_after
from skillsearch.render import reveal, summary

MAX_NAMED_SECTIONS = 12
MAX_TITLE_CHARS = 40

_FENCE_OR_HEADING = re.compile(r"^(?:[ \t]*+(?:```|~~~).*|(?P<level>#{1,6})[ \t]++(?P<title>\S.*))", re.MULTILINE)


class Heading(NamedTuple):
    start: int
    level: int
    title: str


class Pager:
    """The page that starts at `offset` in a body, or in a bundled `file`. An offset past the end is an `InputError`."""

    def __init__(self, text: str, offset: int = 0, file: str | None = None) -> None:
        check_offset(offset, text)
        self._text = text
        self._offset = offset
        self._is_markdown = not file or file.lower().endswith((".md", ".markdown", ".mdx"))

    @cached_property
    def headings(self) -> list[Heading]:
        """A `#` line in a code block or a script is not one."""
        if not self._is_markdown:
            return []
        headings = []
        fence = ""
        for match in _FENCE_OR_HEADING.finditer(self._text):
            if not match["level"]:
                fence = fence_after(match[0], fence)
            elif not fence:
                headings.append(Heading(match.start(), len(match["level"]), match["title"]))
        return headings

    def fitting_chars(self, max_chars: int, room: float, measure: Callable[[int], float]) -> int:
        """The greatest length of the page, up to `max_chars`, that `measure` puts at `room` or less."""
        length = min(max_chars, len(self._text) - self._offset)
        if measure(length) <= room:
            return length
        return bisect_right(range(1, length + 1), room, key=measure)

    def cut_point(self, length: int) -> int:
        """Where to end a page of at most `length` characters.

        That is before a heading. Inside a section too long for any page, it is after a paragraph, a line or a word.
        """
        end = self._offset + length
        if end >= len(self._text):
            return len(self._text)
        half = self._offset + length // 2
        starts = [heading.start for heading in self.headings]
        last = max((start for start in starts if start <= end), default=0)
        following = min((start for start in starts if start > end), default=len(self._text))
        if last > half or (last > self._offset and following - last <= length):
            return last
        for gap in ("\n\n", "\n", " ", "。"):
            place = self._text.rfind(gap, half, end)
            if place >= 0:
                return place + len(gap)
        return end

    def page(self, end: int) -> str:
        """The text up to `end`, as a model gets it."""
        return reveal(self._text[self._offset : end])

    def remaining(self, end: int) -> str:
        """A sentence that names the sections from `end` on, or "". When there are many, subsections are left out."""
        rest = [heading for heading in self.headings if heading.start >= end]
        levels = sorted({heading.level for heading in rest})
        while len(rest) > MAX_NAMED_SECTIONS and len(levels) > 1:
            deepest = levels.pop()
            rest = [heading for heading in rest if heading.level < deepest]
        titles = [summary(heading.title, MAX_TITLE_CHARS) for heading in rest[:MAX_NAMED_SECTIONS]]
        if len(rest) > MAX_NAMED_SECTIONS:
            titles.append(f"and {len(rest) - MAX_NAMED_SECTIONS} more")
        return f"Sections that remain: {'; '.join(titles)}. " if titles else ""
