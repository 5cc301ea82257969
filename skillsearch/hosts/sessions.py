"""The turns of a project's sessions in the hosts: each typed message, and the skills that were loaded for it."""

import io
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, NamedTuple

import zstandard
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from skillsearch.hosts.hint import HEADING
from skillsearch.hosts.transcript import MARKS, Use, read_line, typed_text, uses_in
from skillsearch.loading.hosts import HOSTS, Host
from skillsearch.loading.hosts.base import TranscriptRow
from skillsearch.skill import Skill
from skillsearch.state.turns import MAX_TURNS
from skillsearch.teaching.prompt import OPENING

logger = logging.getLogger(__name__)

MAX_LINE_BYTES = 8 << 20
MAX_MESSAGE_CHARS = 16_000
LONGEST_TURN_S = 3600  # an older turn is over, even if its host never said so

_MARKS = (*MARKS, *(mark for host in HOSTS.values() for mark in host.session_marks))
# How a hint begins, and the prompt that `examples` gives to a model, which may run in a host.
_OUR_TEXT = (HEADING, OPENING)


class SessionFile(NamedTuple):
    host: str
    path: Path
    finished_until: int | None = None  # from the hook, which knows the project too. See `HookSession.finished_until`


@dataclass
class SessionTurn:
    key: bytes  # the same in each copy of the turn
    file: SessionFile
    position: int
    time: float  # 0 if it is not recorded
    message: str
    command: Use | None  # the message was typed after this command, which need not be a skill
    uses: dict[str, Use] = field(default_factory=dict)  # the first of each name
    is_over: bool = False

    def loaded(self, skills: Mapping[str, Skill]) -> list[str]:
        """The names of those of `skills` that were loaded."""
        return sorted({name for use in self.uses.values() if (name := use.find(skills))})

    def is_request(self, skills: Mapping[str, Skill]) -> bool:
        """A command that is none of `skills` is the host's own, such as one that changes the model."""
        return self.command is None or self.command.name in skills


def session_files(hosts: Iterable[Host]) -> list[SessionFile]:
    """Those of all projects, oldest first."""
    found = []
    for host in hosts:
        for path in host.past_sessions():
            with suppress(OSError):
                if path.is_file():
                    found.append((path.stat().st_mtime, SessionFile(host.name, path)))
    return [file for _, file in sorted(found)]


def read_turns(files: Iterable[SessionFile], project: Path) -> list[SessionTurn]:
    """The project's newest turns, as many as a store keeps: oldest first, and each once."""
    turns: dict[bytes, SessionTurn] = {}
    for file in files:
        try:
            for turn in _turns_in(file, project):
                first = turns.setdefault(turn.key, turn)
                first.uses = turn.uses | first.uses  # a copy may have been made during the turn
                if len(turns) == 2 * MAX_TURNS:
                    turns = {kept.key: kept for kept in _newest(turns)}
        except (OSError, zstandard.ZstdError) as error:
            logger.warning("cannot read all of %s: %s", file.path, error)
    return _newest(turns)


def _newest(turns: Mapping[bytes, SessionTurn]) -> list[SessionTurn]:
    return sorted(turns.values(), key=lambda turn: turn.time)[-MAX_TURNS:]


def _turns_in(file: SessionFile, project: Path) -> Iterator[SessionTurn]:
    reader = _TurnReader(file)
    is_placed = False
    for position, row in _rows(file.path):
        if not is_placed and (row.cwd or row.is_child):  # where it began counts, since the agent may go anywhere
            if row.is_child or not _is_in(row.cwd, project):
                return
            is_placed = True
        ended = reader.add(row, position)
        if ended and (is_placed or file.finished_until):
            yield ended
    last = reader.turn
    if last and (is_placed or file.finished_until):
        if file.finished_until is None:
            last.is_over = last.time < time.time() - LONGEST_TURN_S
        else:
            last.is_over = last.position < file.finished_until
        yield last


class _TurnReader:
    """Gathers one session's rows into turns."""

    def __init__(self, file: SessionFile) -> None:
        self._file = file
        self.turn: SessionTurn | None = None  # the one that has not ended
        self._unpaired: tuple[str, bool] | None = None  # its message and `is_echo`, until its other row comes
        self._origin = file.path.name.partition(".")[0]
        self._count = 0

    def add(self, row: TranscriptRow, position: int) -> SessionTurn | None:
        """Returns the turn that this row ends, if any."""
        if row.by_child:
            return None
        if row.origin and not self._count:
            self._origin = row.origin
        uses = uses_in(row, position) + [Use(name, False, position) for name in row.fetched]
        message = typed_text(row)
        command = None
        if row.arguments is not None and uses and not row.is_generated:
            command = uses[0]
            message = row.arguments or command.name
        ended = None
        if message and self._unpaired == (message, not row.is_echo):
            self._unpaired = None
        elif message and not message.startswith(_OUR_TEXT):
            ended = self._end()
            self._begin(row, position, message, command)
        if self.turn:
            for use in uses:
                self.turn.uses.setdefault(use.name, use)
        return self._end() if row.ends_turn else ended

    def _begin(self, row: TranscriptRow, position: int, message: str, command: Use | None) -> None:
        self._count += 1
        self._unpaired = (message, row.is_echo)
        if row.is_copy:
            return
        # Where messages have no ids, a fork's copy is told by its place. One byte of a hash tells a fork's own message
        # from the one in the same place in its origin, and is too little to confirm a guess at the text.
        check = xxh3_64_intdigest(message.encode(errors="replace")) % 256
        identity = row.id or f"{self._origin} {self._count} {check}"
        key = xxh3_128_digest(identity.encode(errors="replace"))
        self.turn = SessionTurn(key, self._file, position, _seconds(row.timestamp), _clip(message), command)

    def _end(self) -> SessionTurn | None:
        turn = self.turn
        self.turn = None
        self._unpaired = None
        if turn:
            turn.is_over = True
        return turn


def _rows(path: Path) -> Iterator[tuple[int, TranscriptRow]]:
    """Each row after its position. A line that is too long to hold is passed over."""
    position = 0
    is_line_start = True
    with _open(path) as file:
        while piece := file.readline(MAX_LINE_BYTES):
            if is_line_start and len(piece) < MAX_LINE_BYTES:
                for row in read_line(piece, _MARKS):
                    yield position, row
            is_line_start = piece.endswith(b"\n")
            position += len(piece)


def _open(path: Path) -> IO[bytes]:
    return io.BufferedReader(zstandard.open(path, "rb")) if path.suffix == ".zst" else path.open("rb")


def _is_in(cwd: str, project: Path) -> bool:
    """Whether a folder is the project's or below it, but not in a repository of its own."""
    if "\0" in cwd or not Path(cwd).is_absolute():
        return False
    with suppress(ValueError):  # it cannot be a path here
        folder = Path(os.path.realpath(cwd))
        for level in (folder, *folder.parents):
            if level == project:
                return True
            if os.path.lexists(level / ".git"):
                break
    return False


def _seconds(timestamp: str) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (ValueError, OverflowError, OSError):
        return 0


def _clip(message: str) -> str:
    """The middle goes, since a request comes before or after a paste."""
    half = MAX_MESSAGE_CHARS // 2
    return message if len(message) <= MAX_MESSAGE_CHARS else f"{message[:half]}\n{message[-half:]}"
