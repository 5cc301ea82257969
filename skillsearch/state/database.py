"""One SQLite file in the state folder, with its migrations."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from skillsearch._util.paths import StrPath, make_private, state_folder
from skillsearch.errors import StateError
from skillsearch.loading.hosts import project_root

BUSY_TIMEOUT_S = 15


def project_key(project_dir: StrPath | None = None) -> str:
    """Names the project that holds `project_dir` (None: the working folder), however its path is spelled."""
    return os.fsencode(os.path.normcase(project_root(project_dir))).decode(errors="backslashreplace")


class Database:
    """`migrations[n]` holds the statements that lead from version n to n + 1. Add to the list; never change it.

    Every use opens its own connection, so there is nothing to close. The file changes with each commit.
    """

    def __init__(self, name: str, migrations: Sequence[Sequence[str]], folder: StrPath | None = None) -> None:
        self.path = state_folder(folder) / f"{name}.sqlite3"
        self._migrations = migrations

    def read(self, query: str, values: Sequence[object] | Mapping[str, object] = ()) -> list[sqlite3.Row]:
        """The rows of one query. Before the first write there are none, and no file is made."""
        if not self.path.exists():
            return []
        with self._connect() as connection:
            if self._version(connection) < len(self._migrations):
                self._begin(connection)
            return connection.execute(query, values).fetchall()

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which excludes other writers and is rolled back if the block raises."""
        with self._connect() as connection:
            self._begin(connection)
            yield connection

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            # Not touch(): closing a descriptor of a file that is in use would drop this process's locks on it.
            with _in_use:
                if not self.path.exists():
                    make_private(self.path.parent)
                    self.path.touch(0o600)
        except OSError as error:
            raise self._unusable(error) from error
        try:
            with _holding_off_forks(), closing(sqlite3.connect(self.path, BUSY_TIMEOUT_S)) as connection, connection:
                connection.row_factory = sqlite3.Row
                yield connection
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _begin(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        if missing := self._migrations[self._version(connection) :]:
            for statements in missing:
                for statement in statements:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(self._migrations)}")

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._migrations):
            raise StateError(
                f"{self.path} has format {version}, from a newer skillsearch; "
                f"this one reads up to {len(self._migrations)}. Upgrade skillsearch"
            )
        return version

    def _unusable(self, error: Exception) -> StateError:
        return StateError(f"cannot use {self.path}: {error}. Mend or move it, or set SKILLSEARCH_STATE_DIR")


_in_use = threading.Condition(threading.Lock())
_connections: set[object] = set()


@contextmanager
def _holding_off_forks() -> Iterator[None]:
    """SQLite notes its locks in memory, so a child forked during a transaction would wait for it for ever."""
    with _in_use:
        _connections.add(mark := object())
    try:
        yield
    finally:
        with _in_use:
            _connections.discard(mark)
            _in_use.notify_all()


def _before_fork() -> None:
    _in_use.acquire()
    _in_use.wait_for(lambda: not _connections, BUSY_TIMEOUT_S)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_use.release, after_in_child=_in_use.release)
