"""Printing: text that is safe for a terminal, JSON for scripts, and progress bars."""

import json
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from skillsearch.render import reveal

WIDEST_LINE = 110
SHORT_COMMIT = 10
NO_SKILLS = "there are no skills here yet; start one with `skillsearch new NAME`, or name a folder with --root"
NO_SOURCES = "the project has no sources; add one, such as: skillsearch source add anthropic"


class CommandResult(NamedTuple):
    """What a command has to say, in both forms."""

    data: object  # what --json prints
    show: Callable[[], None]  # prints it for people, with all its warnings
    failed: bool = False
    errors: Sequence[str] = ()  # those of the warnings that stderr also gets with --json
    then: Callable[[], None] | None = None  # work that the output should not wait for


def emit(result: CommandResult, as_json: bool) -> int:
    """Print a command's result, and return the exit status."""
    if as_json:
        print(json.dumps(result.data, indent=2, default=str))
        warn(*result.errors)
    else:
        result.show()
    if result.then:
        result.then()
    return 1 if result.failed else 0


def one_line(prefix: str, text: str) -> str:
    """`text` after `prefix`, cut to the terminal's width."""
    room = max(min(shutil.get_terminal_size((WIDEST_LINE, 0)).columns, WIDEST_LINE) - len(prefix), 30)
    text = " ".join(text[: 2 * room].split())
    return prefix + (text if len(text) <= room else text[: room - 3] + "...")


def counted(count: int, noun: str) -> str:
    """Such as "1 skill" or "2,000 skills"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def say(*lines: str) -> None:
    """Print lines. A line break in one, such as in a folder's name, is escaped so that it cannot forge a result."""
    for line in lines:
        print(reveal(line).replace("\n", "\\n"))


def say_text(text: str) -> None:
    """Print text of several lines, such as a body or a diff."""
    print(reveal(text))


def warn(*messages: str) -> None:
    """Print to stderr. Every line gets the prefix, so no part of a message can pass for a result."""
    for message in messages:
        for line in reveal(message).split("\n"):
            print(f"skillsearch: {line}", file=sys.stderr)


class ProgressBars:
    """A progress callback that draws on stderr, when that is a terminal and the work takes a while."""

    def __init__(self) -> None:
        self._bars: dict[str, Any] = {}

    def __call__(self, stage: str, done: int, total: int) -> None:
        if not sys.stderr.isatty() or (done >= total and stage not in self._bars):
            return
        if stage not in self._bars:
            from tqdm import tqdm

            in_bytes = stage == "download"
            unit = "B" if in_bytes else " skills"
            self._bars[stage] = tqdm(desc=stage, total=total, unit=unit, unit_scale=in_bytes, delay=0.3, leave=False)
        bar = self._bars[stage]
        bar.total = total
        bar.update(done - bar.n)
        if done >= total:
            self._bars.pop(stage).close()
