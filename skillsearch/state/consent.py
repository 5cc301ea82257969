"""Whether the hook may learn from a host's prompts. The answer is the user's own, so no project's file holds it."""

import time

from xxhash import xxh3_128_hexdigest

from skillsearch._util.paths import StrPath
from skillsearch.state.database import Database, project_key

EVERYWHERE = ""

MIGRATIONS = [
    [
        "CREATE TABLE answers (host TEXT, project TEXT, yes INTEGER NOT NULL, PRIMARY KEY (host, project))",
        "CREATE TABLE forgotten (project TEXT PRIMARY KEY, time REAL NOT NULL)",
    ]
]
_YES_IN = "FROM answers WHERE host = :host AND yes AND :scope IN (project, '')"


class Consent:
    """The answers for one host: for all projects, or `in_project` for this one alone, which then comes first.

    Each method raises `StateError` if the state folder cannot be used.
    """

    def __init__(self, host: str, project_dir: StrPath | None = None) -> None:
        self._database = Database("consent", MIGRATIONS)
        self._host = host
        self._project = _project_id(project_dir)

    def answer(self, in_project: bool = True) -> bool | None:
        """None if the user was never asked."""
        query = "SELECT yes FROM answers WHERE host = ? AND project IN (?, ?) ORDER BY project DESC"
        rows = self._database.read(query, [self._host, EVERYWHERE, self._scope(in_project)])
        return bool(rows[0]["yes"]) if rows else None

    def record(self, yes: bool, in_project: bool) -> None:
        if not yes:
            self.withdraw(in_project)
        with self._database.write() as connection:
            values = [self._host, self._scope(in_project), yes]
            connection.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", values)

    def withdraw(self, in_project: bool) -> bool:
        """Take back this project's yes, or else every yes. Returns whether there was one."""
        values = {"host": self._host, "scope": self._scope(in_project)}
        if not self._database.read(f"SELECT 1 {_YES_IN}", values):
            return False
        with self._database.write() as connection:
            connection.execute(f"DELETE {_YES_IN}", values)
        return True

    def _scope(self, in_project: bool) -> str:
        return self._project if in_project else EVERYWHERE


def note_forgetting(project_dir: StrPath | None = None) -> None:
    """So that the hook does not learn the forgotten turns again from a session that goes on."""
    with Database("consent", MIGRATIONS).write() as connection:
        connection.execute("INSERT OR REPLACE INTO forgotten VALUES (?, ?)", [_project_id(project_dir), time.time()])


def forgotten_at(project_dir: StrPath | None = None) -> float | None:
    query = "SELECT time FROM forgotten WHERE project = ?"
    rows = Database("consent", MIGRATIONS).read(query, [_project_id(project_dir)])
    return rows[0]["time"] if rows else None


def _project_id(project_dir: StrPath | None) -> str:
    return xxh3_128_hexdigest(project_key(project_dir).encode())
