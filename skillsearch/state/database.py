"""One SQLite file in the state folder, with its migrations, and the keys that name a project in it."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from skillsearch._util.paths import StrPath, make_private, project_levels, state_folder
from skillsearch._util.process import PerProcess, native_call
from skillsearch.errors import StateError

BUSY_TIMEOUT_S = 15

_creating = PerProcess(threading.Lock)


def project_keys(project_dir: StrPath | None = None) -> list[str]:
    """The key of the project in the folder `project_dir`, then that of each folder above it in its repository.

    A project writes under the first key and also reads under the others, as it inherits their skills folders.
    With None, the project is the repository that holds the working folder.
    """
    levels = project_levels(project_dir and Path(project_dir).expanduser())
    keys = [os.fsencode(os.path.normcase(level)).decode(errors="backslashreplace") for level in levels]
    return keys if project_dir else keys[-1:]


def project_key(project_dir: StrPath | None = None) -> str:
    """The key of the repository that holds `project_dir`, or the working folder, however its path is spelled."""
    return project_keys(project_dir)[-1]


class Database:
    """`migrations[n]` holds the statements that lead from version n to n + 1. Add to the list; never change it.

    Every use opens its own connection, so there is nothing to close. Any failure is a `StateError`.
    """

    def __init__(self, name: str, migrations: Sequence[Sequence[str]], folder: StrPath | None = None) -> None:
        self.path = state_folder(folder) / f"{name}.sqlite3"
        self._migrations = migrations

    def read(self, query: str, values: Sequence[object] | Mapping[str, object] = ()) -> list[sqlite3.Row]:
        """The rows of one query. It never writes, so the folder may be missing or read-only."""
        with self._as_state_error():
            if not self._exists():
                return []
            with _connect(self.path) as connection:
                if self._version(connection) == len(self._migrations):
                    return connection.execute(query, values).fetchall()
                with _connect(":memory:") as copy:  # the file itself is migrated by the next write
                    connection.backup(copy)
                    self._begin(copy)
                    return copy.execute(query, values).fetchall()

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which excludes other writers and is rolled back if the block raises."""
        with self._as_state_error(), _creating.get():
            # Only a new file is touched: closing any descriptor of a file in use drops this process's locks on it.
            if not self._exists():
                make_private(self.path.parent)
                self.path.touch(0o600)
        with self._as_state_error(sqlite3.Error), _connect(self.path) as connection:
            self._begin(connection)
            yield connection

    def _exists(self) -> bool:
        """Unlike `Path.exists` in newer Pythons, this raises when the folder may not be read."""
        try:
            return bool(self.path.stat())
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _begin(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        missing = self._migrations[self._version(connection) :]
        for statements in missing:
            for statement in statements:
                connection.execute(statement)
        if missing:
            connection.execute(f"PRAGMA user_version = {len(self._migrations)}")

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._migrations):
            raise StateError(
                f"{self.path} has format {version}, from a newer skillsearch; "
                f"this one reads up to {len(self._migrations)}. Upgrade skillsearch"
            )
        return version

    @contextmanager
    def _as_state_error(self, kind: type[Exception] = OSError) -> Iterator[None]:
        try:
            yield
        except (kind, sqlite3.Error) as error:
            message = f"cannot use {self.path}: {error}. Repair or move it, or set SKILLSEARCH_STATE_DIR"
            raise StateError(message) from error


@contextmanager
def _connect(path: StrPath) -> Iterator[sqlite3.Connection]:
    with native_call(), closing(sqlite3.connect(path, BUSY_TIMEOUT_S)) as connection, connection:
        connection.row_factory = sqlite3.Row
        yield connection
