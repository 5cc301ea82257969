"""The skills that the prompt hook has offered in each session of a host. It holds names and ids, and no prompt."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from skillsearch._util.paths import StrPath
from skillsearch.state.database import Database, project_key

KEEP_S = 30 * 24 * 3600  # Claude Code keeps a session that long
RECENT_S = 3600

MIGRATIONS = [
    [
        """CREATE TABLE offers (
            session TEXT, skill TEXT, project TEXT NOT NULL, routing_id TEXT NOT NULL, position INTEGER NOT NULL,
            in_context INTEGER NOT NULL, time REAL NOT NULL, PRIMARY KEY (session, skill)) WITHOUT ROWID"""
    ]
]
_CLAIM = """INSERT INTO offers VALUES (?, ?, ?, ?, ?, 1, ?) ON CONFLICT (session, skill) DO UPDATE
    SET routing_id = excluded.routing_id, position = excluded.position, in_context = 1, time = excluded.time
    WHERE NOT in_context"""


class Offer(NamedTuple):
    routing_id: str  # of the turn in the usage log
    position: int  # the transcript's size at the time
    in_context: bool  # False once the host has compacted the conversation


class OfferStore:
    """The offers of one project. Each method raises `StateError` if the state folder cannot be used."""

    def __init__(self, project_dir: StrPath | None = None) -> None:
        self._database = Database("offers", MIGRATIONS)
        self._project = project_key(project_dir)

    def of_session(self, session: str) -> dict[str, Offer]:
        """Each skill's latest offer."""
        rows = self._database.read("SELECT * FROM offers WHERE session = ?", [session])
        return {row["skill"]: Offer(row["routing_id"], row["position"], bool(row["in_context"])) for row in rows}

    def claim(self, session: str, names: Iterable[str], routing_id: str, position: int) -> list[str]:
        """Store an offer of the skills that are not in the session's context, and return those.

        It is one step, since a host runs the user's hook and the project's at the same time.
        """
        now = time.time()
        details = (self._project, routing_id, position, now)
        with self._database.write() as connection:
            connection.execute("DELETE FROM offers WHERE time < ?", [now - KEEP_S])
            return [name for name in names if connection.execute(_CLAIM, (session, name, *details)).rowcount]

    def drop_from_context(self, session: str, names: Iterable[str]) -> None:
        """Let these skills be offered again."""
        with self._database.write() as connection:
            query = "UPDATE offers SET in_context = 0 WHERE session = ? AND skill = ?"
            connection.executemany(query, [(session, name) for name in names])

    def recent_routing_id(self, name: str) -> str | None:
        """The turn that offered this skill within the last hour, in any session."""
        query = "SELECT routing_id FROM offers WHERE project = ? AND skill = ? AND time > ? ORDER BY time DESC LIMIT 1"
        rows = self._database.read(query, [self._project, name, time.time() - RECENT_S])
        return rows[0]["routing_id"] if rows else None
