"""The local store's vectors, in one SQLite file that any number of processes share."""

import logging
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
import xxhash

from skillsearch._util.paths import make_private
from skillsearch.errors import StoreUnavailableError
from skillsearch.stores.base import Vectors, batches, safe_name

T = TypeVar("T")
logger = logging.getLogger(__name__)

VERSION = 1
BUSY_TIMEOUT_S = 10.0
KEYS_PER_QUERY = 500
TABLE = "vectors (space TEXT, key TEXT, used REAL, checksum BLOB, vector BLOB, UNIQUE (space, key))"
SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS {TABLE};
PRAGMA user_version = {VERSION};
COMMIT;
"""
UNWRITABLE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}


class VectorTable:
    """Each call is one connection and one transaction. Raises OSError when the disk refuses it."""

    def __init__(self, path: Path, connected: AbstractContextManager[object]) -> None:
        self._path, self._connected = path, connected

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        name, now = safe_name(space), time.time()
        blobs = [vector.tobytes() for vector in np.asarray(vectors, "<f4")]
        rows = [(name, key, now, _checksum(name, key, blob), blob) for key, blob in zip(keys, blobs, strict=True)]
        self._run(lambda db: db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?, ?)", rows).close())

    def check(self) -> None:
        """Start afresh if SQLite's index is damaged, which can hide even the rows that are written later."""

        def inspect(db: sqlite3.Connection) -> None:
            if db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError("its index is damaged")

        self._run(inspect)

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        name = safe_name(space)

        def read(db: sqlite3.Connection, some: Sequence[str]) -> dict[str, Vectors]:
            query = (
                f"SELECT key, checksum, vector FROM vectors WHERE space = ? AND key IN ({','.join('?' * len(some))})"
            )
            return {
                key: np.frombuffer(blob, "<f4")
                for key, checksum, blob in db.execute(query, [name, *some])
                if isinstance(blob, bytes) and checksum == _checksum(name, key, blob)
            }

        parts = batches(keys, KEYS_PER_QUERY)
        return self._run(lambda db: {key: vector for some in parts for key, vector in read(db, some).items()})

    def mark_used(self, space: str, keys: Iterable[str], when: float) -> None:
        name = safe_name(space)
        query = "UPDATE vectors SET used = ?1 WHERE space = ?2 AND key = ?3 AND used < ?1"
        rows = [(when, name, key) for key in keys]
        self._run(lambda db: db.executemany(query, rows).close())

    def evict(self, expired_before: float, idle_before: float, idle_bytes: int) -> None:
        """Remove what has expired, and all but the `idle_bytes` most recently used of what is idle."""
        query = """
            DELETE FROM vectors WHERE used < ?1 OR rowid IN (
                SELECT id FROM (
                    SELECT rowid AS id, sum(length(vector)) OVER (ORDER BY used DESC, rowid) AS total
                    FROM vectors WHERE used < ?2
                ) WHERE total > ?3
            )"""
        self._run(lambda db: db.execute(query, (expired_before, idle_before, idle_bytes)).close())

    def prune(self, space: str, keep: Collection[str]) -> int:
        name, kept = safe_name(space), set(keep)

        def delete(db: sqlite3.Connection) -> int:
            stored = db.execute("SELECT rowid, key FROM vectors WHERE space = ?", [name]).fetchall()
            unwanted = [[row] for row, key in stored if key not in kept]
            return db.executemany("DELETE FROM vectors WHERE rowid = ?", unwanted).rowcount

        return self._run(delete)

    def _run(self, work: Callable[[sqlite3.Connection], T], *, rebuild: bool = True) -> T:
        try:
            with self._connected, closing(self._connect()) as db, db:
                _prepare(db)
                return work(db)
        except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damaged bytes
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise StoreUnavailableError(f"another process keeps {self._path} locked; try again") from error
            if code in UNWRITABLE or not rebuild:
                raise OSError(f"{self._path}: {error}") from error
            logger.info("rebuilding %s: %s", self._path, error)
        for damaged in (Path(f"{self._path}-journal"), self._path):
            damaged.unlink(missing_ok=True)
        return self._run(work, rebuild=False)

    def _connect(self) -> sqlite3.Connection:
        make_private(self._path.parent)
        with suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        return sqlite3.connect(self._path, timeout=BUSY_TIMEOUT_S, isolation_level="IMMEDIATE")


def _prepare(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = OFF")  # the journal covers a kill, and the checksums a power cut
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version == 0:
        db.executescript(SCHEMA)
    elif version != VERSION or (f"CREATE TABLE {TABLE}",) not in db.execute("SELECT sql FROM sqlite_master").fetchall():
        raise sqlite3.DatabaseError(f"not format version {VERSION}")


def _checksum(name: str, key: str, blob: bytes) -> bytes:
    return xxhash.xxh3_64_digest((name + key).encode() + blob)
