"""The default store: every vector in SQLite, and for each index a matrix file that is derived from them."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skillsearch._util.arrays import Array, ArrayFile, open_arrays, publish_or_keep, warn_unwritable
from skillsearch._util.files import KEEP_UNUSED_S, evict_unused
from skillsearch.errors import StoreError, StoreUnavailableError
from skillsearch.stores.base import Keys, Vectors, VectorSet, safe_name
from skillsearch.stores.matrix import ExactMatrix

if TYPE_CHECKING:
    from skillsearch.stores.sqlite import VectorTable

VERSION = 2
ROWS_PER_PIECE = 2048  # of a matrix, in memory at a time while it is written
EVICT_EVERY_S = 24 * 3600


class LocalStore:
    """A `VectorStore` that threads and processes can share. What it cannot write stays in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[tuple[str, str], Vectors] = {}
        self._matrices: dict[Path, ArrayFile] = {}  # by folder

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        try:
            self._table.put(safe_name(space), keys, vectors)
        except OSError as error:
            warn_unwritable(error)
            for key, vector in zip(keys, np.array(vectors, np.float32), strict=True):
                self._unsaved[space, key] = vector

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        found = {key: self._unsaved[space, key] for key in keys if (space, key) in self._unsaved}
        with suppress(OSError):
            found |= self._table.get(safe_name(space), keys)
        return found

    def select(self, space: str, keys: Sequence[str], catalog: str) -> VectorSet | None:
        wanted = keys.array if isinstance(keys, Keys) else np.frombuffer("".join(keys).encode(), "S32")
        if not len(wanted):
            return ExactMatrix(np.empty((0, 0), np.float32))
        folder = self._folder / "catalogs" / safe_name(f"{space}\0{catalog}")
        with suppress(OSError):
            os.utime(folder)  # marks it as in use
        file = self._matrices.get(folder)
        if file is None or file.stat_key:  # one that is only in memory is newer than the disk's
            file = open_arrays(folder, VERSION, file) or file
        if file is None or file.arrays["keys"].tobytes() != wanted.tobytes():
            try:
                file = self._write_matrix(space, wanted, folder, file)
            except KeyError:
                return None
        self._matrices[folder] = file
        return ExactMatrix(file.arrays["vectors"])

    def prune(self, space: str, keep: Collection[str]) -> int:
        name = safe_name(space)
        kept = set(keep)
        try:
            return self._table.remove(lambda its_space, key, _: its_space == name and key not in kept)
        except OSError as error:
            raise StoreError(f"cannot prune the vectors ({error}); make the cache writable") from error

    def close(self) -> None:
        self._matrices.clear()

    @property
    def _table(self) -> "VectorTable":
        from skillsearch.stores.sqlite import VectorTable  # a warm start never needs SQLite

        return VectorTable(self._folder / "vectors.sqlite")

    def _write_matrix(self, space: str, keys: Array, folder: Path, previous: ArrayFile | None) -> ArrayFile:
        """Vectors come from the previous matrix where it has them. Raises KeyError if one is missing."""
        old_keys = previous.arrays["keys"].tolist() if previous else []
        row_of = {key: row for row, key in enumerate(old_keys)}
        old_rows = np.array([row_of.get(key, -1) for key in keys.tolist()])
        is_new = old_rows < 0
        self._fetch(space, keys[is_new][-ROWS_PER_PIECE:])  # if any is missing, these nearly always tell before a write

        def pieces() -> Iterator[Vectors]:
            for start in range(0, len(keys), ROWS_PER_PIECE):
                piece = slice(start, start + ROWS_PER_PIECE)
                new_vectors = self._fetch(space, keys[piece][is_new[piece]])
                if previous is None:
                    yield new_vectors
                else:
                    vectors = previous.arrays["vectors"].take(old_rows[piece], axis=0)
                    vectors[is_new[piece]] = new_vectors.reshape(-1, vectors.shape[1])
                    yield vectors

        file = publish_or_keep(folder, VERSION, {"keys": keys, "vectors": pieces}, {"space": safe_name(space)})
        with suppress(OSError, StoreUnavailableError):
            self._evict()
        return file

    def _fetch(self, space: str, keys: Array) -> Vectors:
        wanted = list(Keys(keys))
        found = self.get(space, wanted) if wanted else {}
        return np.array([found[key] for key in wanted], np.float32)

    def _evict(self) -> None:
        """Once a day, remove the unused matrices, and then the old vectors that no remaining matrix holds."""
        now = time.time()
        last_time = self._folder / "evicted"
        if last_time.exists() and abs(now - last_time.stat().st_mtime) < EVICT_EVERY_S:
            return
        last_time.touch(0o600)
        evict_unused(self._folder / "catalogs")
        in_use: dict[str, set[str]] = {}
        for folder in self._folder.glob("catalogs/*"):
            if file := open_arrays(folder, VERSION):
                in_use.setdefault(file.meta["space"], set()).update(Keys(file.arrays["keys"]))
        self._table.remove(lambda space, key, put_at: put_at < now - KEEP_UNUSED_S and key not in in_use.get(space, ()))
