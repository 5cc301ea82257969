"""The turns that a project remembers for one embedder: vectors, hashes of words and skills' names, but no text."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from skillsearch._util.paths import StrPath, state_folder
from skillsearch.errors import StateError
from skillsearch.state.database import Database, project_key

MAX_TURNS = 5000  # the oldest go first
WORDS_BYTES = 48

MIGRATIONS = [
    [
        "CREATE TABLE turns (id INTEGER PRIMARY KEY, words BLOB NOT NULL, vector BLOB NOT NULL, skills TEXT NOT NULL)",
        """CREATE TABLE skills (
            name TEXT PRIMARY KEY, last_name TEXT NOT NULL, description_length INTEGER NOT NULL,
            description TEXT NOT NULL, body_bytes INTEGER NOT NULL, body TEXT NOT NULL) WITHOUT ROWID""",
    ]
]


class StoredTurn(NamedTuple):
    words: bytes
    vector: bytes  # empty if the embedder is not local
    skills: tuple[str, ...]  # the names of those that were loaded


class SkillMark(NamedTuple):
    """What tells a skill again after it is renamed. The texts are hashes."""

    last_name: str
    description_length: int
    description: str
    body_bytes: int
    body: str


class News(NamedTuple):
    """What a reader lacks."""

    oldest: int  # the id of the oldest turn that is still stored
    turns: dict[int, StoredTurn]  # by id, ascending
    marks: dict[str, SkillMark]  # by the name under which a skill was loaded


def turns_folder(project_dir: StrPath | None = None) -> Path:
    """Holds all that a project has learned, with a file for each embedder."""
    return state_folder() / "turns" / xxh3_128_hexdigest(project_key(project_dir).encode())


class TurnStore:
    """`space` is the embedder's fingerprint. Each method raises `StateError` if the state folder cannot be used."""

    def __init__(self, folder: Path, space: str) -> None:
        self._database = Database(xxh3_128_hexdigest(space.encode(errors="replace")), MIGRATIONS, folder)
        self._damage = ""  # that the last read found

    def change_token(self) -> object:
        try:
            status = self._database.path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def read(self, after: int) -> News:
        """The turns whose id is over `after`."""
        self._damage = ""
        rows = self._database.read("SELECT * FROM turns WHERE id > ? ORDER BY id", [after])
        try:
            names = {text: _read_names(text) for text in {row["skills"] for row in rows}}
            turns = {id_: _read_turn(words, vector, names[skills]) for id_, words, vector, skills in rows}
            marks = {name: _read_mark(*mark) for name, *mark in self._database.read("SELECT * FROM skills")}
        except (ValueError, TypeError) as error:  # SQLite does not notice damage inside a row
            self._damage = f"{self._database.path} is damaged. Move it, or run `skillsearch learn --forget`"
            raise StateError(self._damage) from error
        oldest = self._database.read("SELECT id FROM turns ORDER BY id LIMIT 1")
        return News(oldest[0]["id"] if oldest else after + 1, turns, marks)

    def add(self, turns: Sequence[StoredTurn], marks: Mapping[str, SkillMark]) -> None:
        if self._damage:  # nobody could read these turns
            raise StateError(self._damage)
        with self._database.write() as connection:
            # Ids follow the clock, so that a reader tells new turns from those that it read before all were forgotten.
            newest = connection.execute("SELECT coalesce(max(id), 0) FROM turns").fetchone()[0]
            first = max(newest + 1, time.time_ns())
            rows = [
                (id_, words, vector, json.dumps(skills)) for id_, (words, vector, skills) in enumerate(turns, first)
            ]
            connection.execute("PRAGMA secure_delete = ON")
            connection.executemany("INSERT INTO turns VALUES (?, ?, ?, ?)", rows[-MAX_TURNS:])
            too_old = "SELECT id FROM turns ORDER BY id DESC LIMIT 1 OFFSET ?"
            connection.execute(f"DELETE FROM turns WHERE id <= ({too_old})", [MAX_TURNS])
            known = {name for (name,) in connection.execute("SELECT name FROM skills")}
            rows_of_marks = [(name, *mark) for name, mark in marks.items()]
            connection.executemany("INSERT OR REPLACE INTO skills VALUES (?, ?, ?, ?, ?, ?)", rows_of_marks)
            if marks.keys() - known:  # this reads every turn, so it waits until the table grows
                connection.execute("DELETE FROM skills WHERE name NOT IN (SELECT value FROM turns, json_each(skills))")
        # The file system's own clock is coarse, and two writes in one tick would leave the same change token.
        with suppress(OSError):
            os.utime(self._database.path, ns=(first, first))


def _read_names(text: str) -> tuple[str, ...]:
    names = json.loads(text)
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise ValueError("not a list of names")
    return tuple(names)


def _read_turn(words: object, vector: object, skills: tuple[str, ...]) -> StoredTurn:
    if not (isinstance(words, bytes) and len(words) == WORDS_BYTES and isinstance(vector, bytes)):
        raise ValueError("not a turn")
    return StoredTurn(words, vector, skills)


def _read_mark(last_name: str, description_length: int, description: str, body_bytes: int, body: str) -> SkillMark:
    return SkillMark(str(last_name), int(description_length), description, int(body_bytes), body)
