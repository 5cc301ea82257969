"""The default store: every vector in SQLite, and for each catalog a matrix derived from them that is mapped."""

import logging
import math
import os
import shutil
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skillsearch._util.arrays import Array, ArrayFile, arrays_in_memory, open_arrays, publish_arrays
from skillsearch.errors import StoreError, StoreUnavailableError
from skillsearch.stores.base import Vectors, VectorSet, safe_name
from skillsearch.stores.matrix import Matrix, matrix_arrays

if TYPE_CHECKING:
    from skillsearch.stores.sqlite import VectorTable

logger = logging.getLogger(__name__)

VERSION = 1
KEY = np.dtype("S32")
CHECK_EVERY_S = 600
DAY_S = 86_400
IDLE_AFTER_S = 7 * DAY_S
EXPIRED_AFTER_S = 90 * DAY_S
IDLE_BYTES = 256 << 20  # for vectors, and again for matrices

# A child that inherits an open connection inherits SQLite's belief that the file is locked, so a fork waits for it.
_connected = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_connected.acquire, after_in_parent=_connected.release, after_in_child=_connected.release
    )


class LocalStore:
    """Safe to share between threads and processes. What it cannot write stays in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[str, dict[str, Vectors]] = {}
        self._selected: dict[str, ArrayFile] = {}
        self._checked_at = -math.inf
        self._warned = False

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        with self._or_from_memory():
            if time.monotonic() - self._checked_at > CHECK_EVERY_S:
                self._table.check()
                self._checked_at = time.monotonic()
            self._table.put(space, keys, vectors)
            return
        self._unsaved.setdefault(space, {}).update(zip(keys, np.array(vectors, np.float32), strict=True))

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        unsaved = self._unsaved.get(space, {})
        found = {key: unsaved[key] for key in keys if key in unsaved}
        with self._or_from_memory():
            found |= self._table.get(space, keys)
        return found

    def select(self, space: str, keys: Sequence[str], catalog: str) -> VectorSet | None:
        folder = self._folder / "catalogs" / safe_name(catalog)
        wanted = np.frombuffer("".join(keys).encode(), KEY)
        with suppress(OSError):
            os.utime(folder)  # in use, so not to be evicted
        file = self._selected.get(catalog)
        if not _holds(file, space, wanted):
            file = open_arrays(folder, VERSION, file) or file
        if file is None or not _holds(file, space, wanted):
            if (vectors := self._gather(space, keys, file)) is None:
                return None
            file = self._publish(folder, space, keys, {"keys": wanted, **matrix_arrays(vectors)})
        self._selected[catalog] = file
        return Matrix(file.arrays)

    def prune(self, space: str, keep: Collection[str]) -> int:
        """Remove this space's vectors but those in `keep`, and say how many went. Derived matrices stay usable."""
        try:
            return self._table.prune(space, keep)
        except OSError as error:
            raise StoreError(f"cannot prune the vectors ({error}); make the cache writable") from error

    def close(self) -> None:
        self._selected.clear()

    @property
    def _table(self) -> "VectorTable":
        from skillsearch.stores.sqlite import VectorTable  # a warm start never needs SQLite

        return VectorTable(self._folder / "vectors.sqlite", _connected)

    def _gather(self, space: str, keys: Sequence[str], before: ArrayFile | None) -> Vectors | None:
        """A vector for each key, taken from the catalog's last matrix where it has one."""
        if before is None or before.meta["space"] != space or not len(before.arrays["keys"]):
            found = self.get(space, keys)
            if len(found) < len(set(keys)):
                return None
            return np.array([found[key] for key in keys], np.float32) if keys else np.empty((0, 0), np.float32)
        old = {key: row for row, key in enumerate(_keys(before))}
        new = {row: key for row, key in enumerate(keys) if key not in old}
        found = self.get(space, list(new.values()))
        if len(found) < len(set(new.values())):
            return None
        vectors: Vectors = before.arrays["vectors"].take(np.array([old.get(key, 0) for key in keys], np.intp), axis=0)
        for row, key in new.items():
            vectors[row] = found[key]
        return vectors

    def _publish(self, folder: Path, space: str, keys: Sequence[str], arrays: dict[str, Array]) -> ArrayFile:
        with suppress(OSError, StoreUnavailableError):
            self._evict(space, keys)  # first, while the catalog's last matrix still says what it used
        with self._or_from_memory():
            return publish_arrays(folder, VERSION, arrays, {"space": space})
        return arrays_in_memory(VERSION, arrays, {"space": space})

    def _evict(self, space: str, keys: Sequence[str]) -> None:
        """Once a day, drop what no catalog has used for long, and the oldest of what is idle beyond a size."""
        now, stamp = time.time(), self._folder / "evicted"
        if stamp.exists() and abs(now - stamp.stat().st_mtime) < DAY_S:
            return
        stamp.touch(0o600)
        self._table.mark_used(space, keys, now - DAY_S)
        catalogs = [(path.stat().st_mtime, path) for path in self._folder.glob("catalogs/*")]
        idle_bytes = 0
        for used, folder in sorted(catalogs, reverse=True):
            if file := open_arrays(folder, VERSION):
                self._table.mark_used(file.meta["space"], _keys(file), used)
            if used < now - IDLE_AFTER_S:
                idle_bytes += sum(path.stat().st_size for path in folder.glob("*"))
            if used < now - EXPIRED_AFTER_S or idle_bytes > IDLE_BYTES:
                shutil.rmtree(folder, ignore_errors=True)
        self._table.evict(now - EXPIRED_AFTER_S, now - IDLE_AFTER_S, IDLE_BYTES)

    @contextmanager
    def _or_from_memory(self) -> Iterator[None]:
        """Leave the block if the disk refuses it; the caller goes on without the disk."""
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._warned = True
                logger.warning(
                    "cannot save vectors (%s), so they are kept in memory and made again at the next start. "
                    "Free some space, or set SKILLSEARCH_CACHE_DIR to a writable folder.",
                    error,
                )


def _holds(file: ArrayFile | None, space: str, keys: Array) -> bool:
    return file is not None and file.meta["space"] == space and file.arrays["keys"].tobytes() == keys.tobytes()


def _keys(file: ArrayFile) -> list[str]:
    return [key.decode() for key in file.arrays["keys"].tolist()]
