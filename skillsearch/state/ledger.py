"""Which turns of the hosts' sessions a project has learned, so that none is learned twice. It holds only hashes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from skillsearch._util.files import file_lock, remove_tree
from skillsearch._util.paths import state_folder
from skillsearch.errors import StateError
from skillsearch.state.database import Database
from skillsearch.state.turns import MAX_TURNS, TurnStore

MAX_KEYS = 4 * MAX_TURNS  # turns that were not stored have a key too

# `pending` is the time in ns at which a turn was about to be stored, until it is known that it was.
MIGRATIONS = [["CREATE TABLE turns (id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, pending INTEGER)"]]


class Ledger:
    """That of the store in `folder` for the embedder whose fingerprint is `space`. Use it under `learning_lock`.

    Each method raises `StateError` if the state folder cannot be used.
    """

    def __init__(self, folder: Path, space: str) -> None:
        self._store = TurnStore(folder, space)
        self._database = Database(f"{xxh3_128_hexdigest(space.encode(errors='replace'))}-ledger", MIGRATIONS, folder)

    def keys(self) -> set[bytes]:
        """Of the turns that are learned. If a run was killed, the store tells whether its last turns got there."""
        if self._store.change_token() is None:  # it was deleted
            return set()
        for (since,) in self._database.read("SELECT DISTINCT pending FROM turns WHERE pending"):
            self._settle(is_stored=bool(self._store.read(since).turns))  # a stored turn's id is its time
        return {key for (key,) in self._database.read("SELECT key FROM turns")}

    @contextmanager
    def storing(self, keys: Sequence[bytes]) -> Iterator[None]:
        """The block stores the turns with these keys, all at once."""
        since = time.time_ns() - 1
        with self._database.write() as connection:
            if self._store.change_token() is None:
                connection.execute("DELETE FROM turns")
            connection.executemany("INSERT INTO turns (key, pending) VALUES (?, ?)", [(key, since) for key in keys])
            connection.execute("DELETE FROM turns WHERE id <= (SELECT max(id) FROM turns) - ?", [MAX_KEYS])
        yield
        self._settle(is_stored=True)

    def _settle(self, is_stored: bool) -> None:
        change = "UPDATE turns SET pending = NULL" if is_stored else "DELETE FROM turns"
        with self._database.write() as connection:
            connection.execute(f"{change} WHERE pending")


def learning_lock(folder: Path, timeout: float = -1) -> AbstractContextManager[object]:
    """Held to learn from sessions, and to forget. It lies outside `folder`, which forgetting deletes."""
    return file_lock(state_folder() / "locks" / f"learn-{folder.name}.lock", timeout)


def forget(folder: Path) -> bool:
    """Delete the stores of all embedders, with their ledgers. Returns whether there were any."""
    if not folder.exists():
        return False
    remove_tree(folder)
    if folder.exists():
        raise StateError(f"cannot delete all of {folder}; delete it by hand")
    return True
