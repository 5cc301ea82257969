"""The skills that the prompt hook has offered in each session of a host. It holds names and ids, and no prompt."""

import json
import time
from collections.abc import Iterable
from typing import NamedTuple

from skillsearch._util.paths import StrPath
from skillsearch.state.database import Database, project_key

KEEP_S = 30 * 24 * 3600  # Claude Code keeps a session that long
RECENT_S = 3600
SAME_PROMPT_S = 30  # a host has run all its hooks by then

MIGRATIONS = [
    [
        """CREATE TABLE offers (
            session TEXT, skill TEXT, project TEXT NOT NULL, routing_id TEXT NOT NULL, position INTEGER NOT NULL,
            in_context INTEGER NOT NULL, time REAL NOT NULL, PRIMARY KEY (session, skill)) WITHOUT ROWID"""
    ],
    [
        # Each session's last prompt: its length, and as a JSON list the entries of ours that the host ran for it.
        """CREATE TABLE prompts (
            session TEXT PRIMARY KEY, project TEXT NOT NULL, routing_id TEXT NOT NULL, length INTEGER NOT NULL,
            entries TEXT NOT NULL, time REAL NOT NULL) WITHOUT ROWID"""
    ],
]
_CLAIM = """INSERT INTO offers VALUES (?, ?, ?, ?, ?, 1, ?) ON CONFLICT (session, skill) DO UPDATE
    SET routing_id = excluded.routing_id, position = excluded.position, in_context = 1, time = excluded.time
    WHERE NOT in_context"""
_KEEP = "REPLACE INTO offers VALUES (?, ?, ?, ?, ?, ?, ?)"


class Offer(NamedTuple):
    routing_id: str  # of the turn in the usage log
    position: int  # the transcript's size at the time
    in_context: bool  # False once the host has compacted the conversation


class OfferStore:
    """The offers of one project. Each method raises `StateError` if the state folder cannot be used."""

    def __init__(self, project_dir: StrPath | None = None) -> None:
        self._database = Database("offers", MIGRATIONS)
        self._project = project_key(project_dir)
        self._searches = f"searches:{self._project}"  # stands for their sessions, which the server does not know

    def of_session(self, session: str) -> dict[str, Offer]:
        """Each skill's latest offer."""
        rows = self._database.read("SELECT * FROM offers WHERE session = ?", [session])
        return {row["skill"]: Offer(row["routing_id"], row["position"], bool(row["in_context"])) for row in rows}

    def last_prompt_at(self, session: str) -> float:
        rows = self._database.read("SELECT time FROM prompts WHERE session = ?", [session])
        return rows[0]["time"] if rows else 0

    def note_prompt(self, session: str, entry: str, length: int, routing_id: str) -> str:
        """The id of a prompt's turn: `routing_id`, unless another entry than this one has just seen the prompt."""
        now = time.time()
        entries = [entry]
        with self._database.write() as connection:
            query = "SELECT * FROM prompts WHERE session = ? AND length = ? AND time > ?"
            last = connection.execute(query, [session, length, now - SAME_PROMPT_S]).fetchone()
            if last and entry not in json.loads(last["entries"]):
                entries += json.loads(last["entries"])
                routing_id = last["routing_id"]
            row = (session, self._project, routing_id, length, json.dumps(entries), now)
            connection.execute("REPLACE INTO prompts VALUES (?, ?, ?, ?, ?, ?)", row)
            connection.execute("DELETE FROM prompts WHERE time < ?", [now - KEEP_S])
            connection.execute("DELETE FROM offers WHERE time < ?", [now - KEEP_S])
        return routing_id

    def claim(self, session: str, names: Iterable[str], routing_id: str, position: int) -> list[str]:
        """Store an offer of the skills that are not in the session's context, and return those.

        A turn has one offer. It is one step, since a host runs the user's hook and the project's at the same time.
        """
        details = (self._project, routing_id, position, time.time())
        with self._database.write() as connection:
            query = "SELECT 1 FROM offers WHERE session = ? AND routing_id = ? AND in_context"
            if connection.execute(query, [session, routing_id]).fetchone():
                return []
            return [name for name in names if connection.execute(_CLAIM, (session, name, *details)).rowcount]

    def keep(self, session: str, offers: dict[str, Offer]) -> None:
        """Store these offers in place of any earlier ones of their skills."""
        now = time.time()
        with self._database.write() as connection:
            connection.executemany(
                _KEEP, [(session, name, self._project, *offer, now) for name, offer in offers.items()]
            )

    def note_search(self, names: Iterable[str], routing_id: str) -> None:
        self.keep(self._searches, dict.fromkeys(names, Offer(routing_id, 0, False)))

    def last_search(self, name: str) -> str | None:
        """The turn of the latest search that found this skill."""
        offer = self.of_session(self._searches).get(name)
        return offer and offer.routing_id

    def recent_routing_id(self, name: str) -> str | None:
        """The turn that offered or found this skill within the last hour, in any session."""
        query = "SELECT routing_id FROM offers WHERE project = ? AND skill = ? AND time > ? ORDER BY time DESC LIMIT 1"
        rows = self._database.read(query, [self._project, name, time.time() - RECENT_S])
        return rows[0]["routing_id"] if rows else None
