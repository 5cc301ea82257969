"""Who named each of a project's sources, as far as this user knows. Nothing in a repository can change that."""

from typing import Literal, NamedTuple

from skillsearch._util.paths import StrPath
from skillsearch.state.database import Database, project_key

MIGRATIONS = [
    [
        """CREATE TABLE sources (
            project TEXT NOT NULL, source TEXT NOT NULL, named_by TEXT NOT NULL, login TEXT NOT NULL,
            PRIMARY KEY (project, source)
        )"""
    ]
]
_OVERWRITE_FREED_SPACE = "PRAGMA secure_delete = ON"  # or a replaced token would stay in the file


class TrustRecord(NamedTuple):
    named_by: Literal["user", "model", "lock"] = "lock"
    login: str = ""  # the `user:token` that was typed in the URL

    @property
    def trust(self) -> Literal["trusted", "untrusted"]:
        return "trusted" if self.named_by == "user" else "untrusted"


class TrustStore:
    def __init__(self, project_dir: StrPath | None = None) -> None:
        self._project = project_key(project_dir)
        self._database = Database("trust", MIGRATIONS)

    def standing(self, source: str) -> TrustRecord:
        query = "SELECT named_by, login FROM sources WHERE project = ? AND source = ?"
        return next((TrustRecord(*row) for row in self._database.read(query, (self._project, source))), TrustRecord())

    def record(self, source: str, standing: TrustRecord) -> None:
        with self._database.write() as connection:
            connection.execute(_OVERWRITE_FREED_SPACE)
            connection.execute("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)", (self._project, source, *standing))

    def forget(self, source: str) -> None:
        with self._database.write() as connection:
            connection.execute(_OVERWRITE_FREED_SPACE)
            connection.execute("DELETE FROM sources WHERE project = ? AND source = ?", (self._project, source))
