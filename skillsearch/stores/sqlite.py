"""The local store's vectors, in one SQLite file that any number of processes share."""

import errno
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np
import xxhash

from skillsearch._util.paths import make_private
from skillsearch._util.process import PerProcess, native_call
from skillsearch.errors import StoreUnavailableError
from skillsearch.stores.base import Vectors, batches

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
DISK_ERRORS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
}

# One connection at a time: creating the file while another thread has it open would drop that thread's POSIX locks.
_connection_lock = PerProcess(threading.Lock)


class VectorTable:
    """Each call is one connection and one transaction. A damaged file is replaced by an empty one.

    Every method raises OSError when the disk refuses it, and StoreUnavailableError when the file stays locked.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        now = time.time()
        blobs = [vector.tobytes() for vector in np.asarray(vectors, "<f4")]
        rows = [(space, key, now, _checksum(space, key, blob), blob) for key, blob in zip(keys, blobs, strict=True)]

        def write(db: sqlite3.Connection) -> None:
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?, ?)", rows)
            if len(_read(db, space, keys)) < len(set(keys)):  # a damaged index can hide new rows
                raise sqlite3.DatabaseError("its index is damaged")

        self._run(write)

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        return self._run(lambda db: _read(db, space, keys)) if self._path.exists() else {}

    def remove(self, is_unwanted: Callable[[str, str, float], bool]) -> int:
        """Remove the vectors chosen by their space, key and the time when they were last put, and return how many."""

        def delete(db: sqlite3.Connection) -> int:
            stored = db.execute("SELECT rowid, space, key, used FROM vectors")
            unwanted = [[rowid] for rowid, *columns in stored if is_unwanted(*columns)]
            return db.executemany("DELETE FROM vectors WHERE rowid = ?", unwanted).rowcount

        return self._run(delete)

    def _run(self, work: Callable[[sqlite3.Connection], T], *, rebuild: bool = True) -> T:
        try:
            with _connection_lock.get(), native_call():
                if not self._path.exists():
                    make_private(self._path.parent)
                    self._path.touch(0o600)
                db = sqlite3.connect(self._path, timeout=BUSY_TIMEOUT_S, isolation_level="IMMEDIATE")
                with closing(db), db:
                    _prepare(db)
                    return work(db)
        except (sqlite3.Error, UnicodeDecodeError, TypeError) as error:  # damaged bytes can read as any type
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise StoreUnavailableError(f"another process keeps {self._path} locked; try again") from error
            if rebuild and not self._path.exists():  # the cache was deleted meanwhile
                return self._run(work, rebuild=False)
            if code in DISK_ERRORS or not rebuild:
                number = DISK_ERRORS.get(code, errno.EIO)
                raise OSError(number, os.strerror(number), str(self._path)) from error
            logger.info("rebuilding %s: %s", self._path, error)
        for damaged in (Path(f"{self._path}-journal"), self._path):
            damaged.unlink(missing_ok=True)
        return self._run(work, rebuild=False)


def _prepare(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = OFF")  # the journal covers a kill, and the checksums a power cut
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version == 0:
        db.executescript(SCHEMA)
    elif version != VERSION or (f"CREATE TABLE {TABLE}",) not in db.execute("SELECT sql FROM sqlite_master").fetchall():
        raise sqlite3.DatabaseError(f"not format version {VERSION}")


def _read(db: sqlite3.Connection, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
    found = {}
    for batch in batches(keys, KEYS_PER_QUERY):
        marks = ",".join("?" * len(batch))
        query = f"SELECT key, checksum, vector FROM vectors WHERE space = ? AND key IN ({marks})"
        for key, checksum, blob in db.execute(query, [space, *batch]):
            if isinstance(blob, bytes) and checksum == _checksum(space, key, blob):
                found[key] = np.frombuffer(blob, "<f4")
    return found


def _checksum(space: str, key: str, blob: bytes) -> bytes:
    return xxhash.xxh3_64_digest((space + key).encode() + blob)
