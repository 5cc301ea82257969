"""Stored sessions: what each may see, and which skills it has made active."""

import json
import time
from typing import NamedTuple

from skillsearch._util.paths import StrPath
from skillsearch.state.database import Database, project_key

MIGRATIONS = [
    [
        """CREATE TABLE sessions (
            project TEXT, id TEXT, agent_name TEXT, rules TEXT NOT NULL, updated REAL NOT NULL,
            PRIMARY KEY (project, id))""",
        "CREATE TABLE active_skills (project TEXT, id TEXT, skill TEXT, PRIMARY KEY (project, id, skill))",
    ]
]


class StoredSession(NamedTuple):
    agent_name: str | None
    rules: dict[str, list[str]]


class SessionStore:
    def __init__(self, project_dir: StrPath | None = None) -> None:
        self._database, self._project = Database("sessions", MIGRATIONS), project_key(project_dir)

    def get(self, session_id: str) -> StoredSession | None:
        query = "SELECT agent_name, rules FROM sessions WHERE project = ? AND id = ?"
        rows = self._database.read(query, (self._project, session_id))
        return StoredSession(rows[0]["agent_name"], json.loads(rows[0]["rules"])) if rows else None

    def save(self, session_id: str, session: StoredSession) -> None:
        row = (self._project, session_id, session.agent_name, json.dumps(session.rules), time.time())
        with self._database.write() as connection:
            connection.execute("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)", row)

    def active_skills(self, session_id: str) -> list[str]:
        query = "SELECT skill FROM active_skills WHERE project = ? AND id = ? ORDER BY rowid"
        return [row["skill"] for row in self._database.read(query, (self._project, session_id))]

    def activate(self, session_id: str, skill: str) -> None:
        row = (self._project, session_id, skill)
        with self._database.write() as connection:
            connection.execute("INSERT OR IGNORE INTO active_skills VALUES (?, ?, ?)", row)
