"""The rows of a host's transcript, and what its end says: recent messages, the skills used, the last compaction.

No format is documented, so a row that is not understood is skipped. Each row is shown to every host, since the hook
may have had to guess its own.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.hosts.base import TranscriptRow
from skillsearch.ranking.wrappers import split_sections
from skillsearch.skill import Skill

MAX_MESSAGES = 4
MAX_READ_BYTES = 4 << 20
# The words after these commands are no task.
HOUSEKEEPING = ("add-dir", "clear", "compact", "compress", "config", "export", "help", "model", "rename", "resume")

# Most of a transcript is tool output, which is not worth parsing.
MARKS = tuple(dict.fromkeys(mark for host in HOSTS.values() for mark in host.row_marks))
_HOSTS_OWN_TEXT = tuple(start for host in HOSTS.values() for start in host.own_text)
_INVOCATIONS = [host.invocation for host in HOSTS.values() if host.invocation]
_COMMAND = r"/([\w:-]++)(?!\S)"  # not a path, such as /home/me or /report.csv
_PASTE_TAG = r"</?pasted_content\b[^<>]*>"
_SKILL_FOLDER = r"""(?<![^/\\\s"'])([^/\\\s"']++)[/\\]++SKILL\.md"""


class Use(NamedTuple):
    """The model or the user loaded a skill."""

    name: str
    by_folder: bool  # its file was read, so `name` is its folder's
    position: int
    by_user: bool = False
    by_child: bool = False
    after_search: bool = False  # the model had called our search tool

    def find(self, skills: Mapping[str, Skill]) -> str | None:
        """Its name among `skills`, if it is one of them."""
        if self.name in skills:
            return self.name
        candidates = skills.values() if self.by_folder else ()
        return next((skill.name for skill in candidates if skill.path and skill.path.parent.name == self.name), None)


class Transcript:
    """The last few turns. A file that is missing or cannot be read gives none. Positions are offsets in the file."""

    def __init__(self, path: str | None) -> None:
        self.size = 0
        self.compacted_at = -1
        self.messages: list[str] = []  # oldest first
        self.last_message_at = -1
        self.uses: list[Use] = []
        with suppress(OSError, ValueError):
            if path and Path(path).is_file():
                with Path(path).open("rb") as file:
                    size = file.seek(0, os.SEEK_END)
                    start = file.seek(max(0, size - MAX_READ_BYTES))
                    data = file.read(MAX_READ_BYTES)
                self.size = start + len(data)
                for offset, row in _rows_from_the_end(data):
                    self._add_row(row, start + offset)
                    if len(self.messages) == MAX_MESSAGES:
                        break

    def ends_with(self, prompt: str) -> bool:
        """Whether the host has written this prompt already. It may have marked what was pasted."""
        return bool(self.messages) and _words(self.messages[-1]) == _words(prompt)

    def history(self, prompt: str) -> list[str]:
        """The messages before `prompt`."""
        return self.messages[:-1] if self.ends_with(prompt) else self.messages

    def _add_row(self, row: TranscriptRow, position: int) -> None:
        """Rows come last first."""
        if row.searches:
            self.uses = [use._replace(after_search=True) for use in self.uses]
        if row.compacts:
            self.compacted_at = max(self.compacted_at, position)
        uses = uses_in(row, position)
        self.uses += uses
        typed = typed_text(row)
        if row.arguments and uses and not row.is_generated:
            typed = f"/{uses[0].name} {row.arguments}"
        typed = split_command(typed)[1]
        is_repeat = self.messages[:1] == [typed]  # a host may write each message twice
        if typed and not is_repeat:
            self.messages.insert(0, typed)
        if typed and len(self.messages) == 1:
            self.last_message_at = position


def read_line(line: bytes, marks: Sequence[bytes] = MARKS) -> list[TranscriptRow]:
    """What the hosts make of a line that has one of `marks`."""
    rows = []
    if b'"tool_result"' not in line and any(mark in line for mark in marks):
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            fields = json.loads(line)
            for host in HOSTS.values():
                row = host.read_row(fields)
                if row:
                    rows.append(row)
    return rows


def uses_in(row: TranscriptRow, position: int) -> list[Use]:
    by_user = [name for text in row.texts for pattern in _INVOCATIONS for name in re.findall(pattern, text)]
    uses = [Use(name, False, position, by_user=True) for name in by_user]
    uses += [Use(name, False, position, by_child=row.by_child) for name in row.invoked]
    return uses + [Use(folder, True, position, by_child=row.by_child) for folder in re.findall(_SKILL_FOLDER, row.read)]


def split_command(message: str) -> tuple[str, str]:
    """The name of the slash command that opens a message, if any, and the task that is left."""
    message = message.strip()
    command = re.match(_COMMAND, message)
    if not command:
        return "", message
    return command[1], "" if command[1] in HOUSEKEEPING else message[command.end() :].lstrip()


def typed_text(row: TranscriptRow) -> str:
    """What the user wrote, if anything."""
    return "" if row.is_generated else "\n".join(filter(_is_typed, row.texts)).strip()


def _rows_from_the_end(data: bytes) -> Iterator[tuple[int, TranscriptRow]]:
    end = len(data)
    while end > 0:
        begin = data.rfind(b"\n", 0, end) + 1
        line = data[begin:end]
        end = begin - 1
        for row in read_line(line):
            yield begin, row


def _words(message: str) -> str:
    return "".join(re.sub(_PASTE_TAG, "", message).split())


def _is_typed(text: str) -> bool:
    return not text.startswith(_HOSTS_OWN_TEXT) and any(section.text.strip() for section in split_sections(text))
