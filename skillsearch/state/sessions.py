"""Stored sessions: what each may see, and which skills it has made active."""

import json
import time
from typing import NamedTuple

from skillsearch._util.paths import StrPath
from skillsearch.state.database import Database, project_keys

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
    active_skills: list[str]


class SessionStore:
    """One session's rows. The project is the folder `project_dir`, or else the repository that holds `cwd`."""

    def __init__(self, session_id: str, project_dir: StrPath | None, cwd: StrPath) -> None:
        self._database = Database("sessions", MIGRATIONS)
        self._id = session_id
        self._keys = project_keys(project_dir or cwd)
        self._project = self._keys[0 if project_dir else -1]

    def load(self) -> StoredSession | None:
        """The session as stored for the nearest folder, and the skills that it has activated in any of them."""
        where = "WHERE project IN (SELECT value FROM json_each(?)) AND id = ?"
        values = (json.dumps(self._keys), self._id)
        rows = self._database.read(f"SELECT * FROM sessions {where} ORDER BY length(project) DESC", values)
        if not rows:
            return None
        self._project = max(self._project, rows[0]["project"], key=len)  # or that row would hide what is saved
        active = self._database.read(f"SELECT skill FROM active_skills {where} ORDER BY rowid", values)
        return StoredSession(rows[0]["agent_name"], json.loads(rows[0]["rules"]), [row["skill"] for row in active])

    def save(self, session: StoredSession) -> None:
        row = (self._project, self._id, session.agent_name, json.dumps(session.rules), time.time())
        with self._database.write() as connection:
            connection.execute("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)", row)

    def activate(self, skill: str) -> None:
        with self._database.write() as connection:
            connection.execute("INSERT OR IGNORE INTO active_skills VALUES (?, ?, ?)", (self._project, self._id, skill))
