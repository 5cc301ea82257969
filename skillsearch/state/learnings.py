"""Procedures that agents worked out, and the skills that some were promoted to."""

import json
import os
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from skillsearch._util.paths import StrPath
from skillsearch.errors import CatalogError, NotFoundError
from skillsearch.state.database import Database, project_keys

MIGRATIONS = [
    [
        """CREATE TABLE learnings (
            id TEXT PRIMARY KEY, project TEXT NOT NULL, session_id TEXT, text TEXT NOT NULL, created_at TEXT NOT NULL
        )""",
        """CREATE TABLE promotions (
            learning_id TEXT NOT NULL REFERENCES learnings, project TEXT NOT NULL, name TEXT NOT NULL,
            description TEXT NOT NULL, promoted_at TEXT NOT NULL, revoked_at TEXT
        )""",
        "CREATE UNIQUE INDEX active_names ON promotions (project, name) WHERE revoked_at IS NULL",
    ]
]
_PROJECTS = "(SELECT value FROM json_each(?))"
_ACTIVE = f"""
    SELECT name, description, text AS body, learning_id, session_id, promoted_at, 'active' AS status
    FROM promotions JOIN learnings ON id = learning_id WHERE promotions.project IN {_PROJECTS} AND revoked_at IS NULL"""
_NEAREST_FIRST = "length(promotions.project) DESC"


class LearningStore:
    """The learnings of one project and of the folders above it in its repository.

    A session sees its own skills, and those that belong to no session.
    """

    def __init__(self, project_dir: StrPath | None = None) -> None:
        keys = project_keys(project_dir)
        self._project = keys[0]
        self._projects = json.dumps(keys)
        self._database = Database("learnings", MIGRATIONS)
        self.path = str(self._database.path)

    def record(self, text: str, session_id: str | None) -> dict[str, Any]:
        learning = {"id": uuid.uuid4().hex, "session_id": session_id, "text": text, "created_at": now()}
        with self._database.write() as connection:
            connection.execute(
                "INSERT INTO learnings VALUES (:id, :project, :session_id, :text, :created_at)",
                learning | {"project": self._project},
            )
        return learning

    def promote(self, learning_id: str, name: str, description: str) -> dict[str, Any]:
        with self._database.write() as connection:
            known = f"SELECT 1 FROM learnings WHERE project IN {_PROJECTS} AND id = ?"
            if not connection.execute(known, (self._projects, learning_id)).fetchone():
                raise NotFoundError(f"there is no learning with the id {learning_id!r}; record one first")
            rivals = f"{_ACTIVE} AND (learning_id = ? OR name = ?)"
            rival = connection.execute(rivals, (self._projects, learning_id, name)).fetchone()
            if rival:
                fault = "the name is taken by" if rival["name"] == name else "this learning is already"
                raise CatalogError(f"{fault} the learned skill {rival['name']!r}; revoke that first")
            connection.execute(
                "INSERT INTO promotions VALUES (?, ?, ?, ?, ?, NULL)",
                (learning_id, self._project, name, description, now()),
            )
            skill = dict(connection.execute(f"{_ACTIVE} AND name = ?", (self._projects, name)).fetchone())
        self._signal()
        return skill

    def revoke(self, name: str, session_id: str | None) -> dict[str, Any]:
        """With no `session_id`, any session's skill."""
        skill = self.get(name, session_id, any_session=session_id is None)
        with self._database.write() as connection:
            connection.execute(
                f"""UPDATE promotions SET revoked_at = ? WHERE rowid = (SELECT rowid FROM promotions
                WHERE project IN {_PROJECTS} AND name = ? AND revoked_at IS NULL ORDER BY {_NEAREST_FIRST})""",
                (now(), self._projects, name),
            )
        self._signal()
        return skill | {"status": "revoked"}

    def visible(self, session_id: str | None) -> list[dict[str, Any]]:
        return [skill for skill in self.active() if skill["session_id"] in (None, session_id)]

    def get(self, name: str, session_id: str | None, *, any_session: bool = False) -> dict[str, Any]:
        skill = self.find(name)
        if skill is None or not (any_session or skill["session_id"] in (None, session_id)):
            raise NotFoundError(f"there is no active learned skill named {name!r}")
        return skill

    def active(self) -> list[dict[str, Any]]:
        """The skills of all sessions."""
        rows = self._database.read(f"{_ACTIVE} ORDER BY name, {_NEAREST_FIRST}", (self._projects,))
        return [dict(next(rivals)) for _, rivals in groupby(rows, lambda row: row["name"])]

    def find(self, name: str) -> dict[str, Any] | None:
        rows = self._database.read(f"{_ACTIVE} AND name = ? ORDER BY {_NEAREST_FIRST}", (self._projects, name))
        return dict(rows[0]) if rows else None

    def has_session(self, session_id: str) -> bool:
        query = f"SELECT 1 FROM learnings WHERE project IN {_PROJECTS} AND session_id = ? LIMIT 1"
        return bool(self._database.read(query, (self._projects, session_id)))

    def change_token(self) -> object:
        return os.access(self.path, os.F_OK) and os.stat(self.path).st_mtime_ns  # noqa: PTH116

    def _signal(self) -> None:
        """Make `change_token` differ: the file system's own clock may give two quick commits the same time."""
        moment = time.time_ns()
        with suppress(OSError):
            os.utime(self.path, ns=(moment, moment))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
