"""Who named each of a project's sources, kept in the user's state folder so that no repository can change it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from skillsearch._util.paths import StrPath
from skillsearch.state.database import Database, project_keys

MIGRATIONS = [
    [
        """CREATE TABLE sources (
            project TEXT NOT NULL, source TEXT NOT NULL, named_by TEXT NOT NULL, login TEXT NOT NULL,
            PRIMARY KEY (project, source)
        )"""
    ],
    # A row of version 1 names the repository, and does not say which of the projects in it wrote the row.
    ["ALTER TABLE sources ADD COLUMN whole_repository INTEGER NOT NULL DEFAULT 1"],
]
_APPLIES = "source = :source AND (project = :project OR (project = :repository AND whole_repository))"


@dataclass(frozen=True)
class TrustRecord:
    """Who named a source: the user, a model, or only the lock file."""

    named_by: Literal["user", "model", "lock"] = "lock"
    login: str = field(default="", repr=False)  # the `user:token` that was typed in the URL

    @property
    def trust(self) -> Literal["trusted", "untrusted"]:
        return "trusted" if self.named_by == "user" else "untrusted"


class TrustStore:
    """One project's trust records, by the identity of the source."""

    def __init__(self, project_dir: StrPath | None = None) -> None:
        keys = project_keys(project_dir)
        self._keys = {"project": keys[0], "repository": keys[-1]}
        self._database = Database("trust", MIGRATIONS)

    def get(self, source: str) -> TrustRecord:
        query = f"SELECT named_by, login FROM sources WHERE {_APPLIES} ORDER BY whole_repository"
        rows = self._database.read(query, self._keys | {"source": source})
        return TrustRecord(*rows[0]) if rows else TrustRecord()

    def put(self, source: str, record: TrustRecord) -> None:
        """Replace the record. A login that an earlier one held is erased."""
        values = self._keys | {"source": source, "named_by": record.named_by, "login": record.login}
        with self._write() as connection:
            connection.execute(f"UPDATE sources SET login = :login WHERE {_APPLIES} AND login != ''", values)
            connection.execute(
                """INSERT INTO sources VALUES (:project, :source, :named_by, :login, 0)
                ON CONFLICT (project, source) DO UPDATE SET named_by = :named_by, login = :login""",
                values,
            )

    def with_logins(self) -> list[str]:
        """The sources whose logins only this project can need."""
        query = "SELECT source FROM sources WHERE project = :project AND login != '' AND NOT whole_repository"
        return [row["source"] for row in self._database.read(query, self._keys)]

    def erase_logins_of_deleted_projects(self) -> None:
        for (project,) in self._database.read("SELECT DISTINCT project FROM sources WHERE login != ''"):
            if "\\x" not in project and not os.path.lexists(project):  # an escaped path cannot be looked up
                with self._write() as connection:
                    connection.execute("UPDATE sources SET login = '' WHERE project = ?", (project,))

    @contextmanager
    def _write(self) -> Iterator[sqlite3.Connection]:
        with self._database.write() as connection:
            connection.execute("PRAGMA secure_delete = ON")  # or a replaced token would stay in the file
            yield connection
