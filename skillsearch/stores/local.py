"""The default store: every vector in SQLite, and for each index a matrix file that is derived from them."""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skillsearch._util.arrays import Array, ArrayFile, open_arrays, publish_or_keep, warn_unwritable
from skillsearch._util.files import KEEP_UNUSED_S, evict_unused
from skillsearch.errors import StoreError, StoreUnavailableError
from skillsearch.stores.base import Keys, Vectors, VectorSet, safe_name
from skillsearch.stores.matrix import (
    MAX_EXACT_ROWS,
    ExactMatrix,
    QuantisedMatrix,
    find_rows,
    is_quantised,
    matrix_arrays,
    read_rows,
)

if TYPE_CHECKING:
    from skillsearch.stores.sqlite import VectorTable

VERSION = 2
MAX_EDITED_SHARE = 0.02  # of a large matrix's rows. Until more have changed, its file is not written again.
EVICT_EVERY_S = 24 * 3600


class LocalStore:
    """A `VectorStore` that threads and processes can share. What it cannot write stays in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsaved: dict[tuple[str, str], Vectors] = {}
        self._files: dict[str, ArrayFile] = {}

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        try:
            self._table.put(safe_name(space), keys, vectors)
        except OSError as error:
            warn_unwritable(error)
            self._unsaved.update(zip([(space, key) for key in keys], np.array(vectors, np.float32), strict=True))

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        found = {key: self._unsaved[space, key] for key in keys if (space, key) in self._unsaved}
        with suppress(OSError):
            found |= self._table.get(safe_name(space), keys)
        return found

    def select(self, space: str, keys: Sequence[str], catalog: str) -> VectorSet | None:
        wanted = keys.array if isinstance(keys, Keys) else np.frombuffer("".join(keys).encode(), "S32")
        if not len(wanted):
            return ExactMatrix(np.empty((0, 0), np.float32))
        name = safe_name(f"{space}\0{catalog}")
        with suppress(OSError):
            os.utime(self._folder / "catalogs" / name)  # marks it as in use
        file = self._files.get(name)
        if file is None or file.stat_key:  # one that is only in memory is newer than the disk's
            file = open_arrays(self._folder / "catalogs" / name, VERSION, file) or file
        try:
            if file is None or file.arrays["keys"].tobytes() != wanted.tobytes():
                if file and (edited := self._with_edits(space, wanted, file)):
                    self._files[name] = file
                    return edited
                file = self._write_matrix(space, wanted, name, file)
        except KeyError:
            return None
        self._files[name] = file
        return QuantisedMatrix(file) if is_quantised(file) else ExactMatrix(file.arrays["vectors"])

    def prune(self, space: str, keep: Collection[str]) -> int:
        name, kept = safe_name(space), set(keep)
        try:
            return self._table.remove(lambda its_space, key, _: its_space == name and key not in kept)
        except OSError as error:
            raise StoreError(f"cannot prune the vectors ({error}); make the cache writable") from error

    def close(self) -> None:
        self._files.clear()

    @property
    def _table(self) -> "VectorTable":
        from skillsearch.stores.sqlite import VectorTable  # a warm start never needs SQLite

        return VectorTable(self._folder / "vectors.sqlite")

    def _with_edits(self, space: str, keys: Array, file: ArrayFile) -> QuantisedMatrix | None:
        """A large file as it is, with the new keys' vectors beside it. None if it is time to write it again."""
        if not is_quantised(file) or len(keys) <= MAX_EXACT_ROWS:
            return None
        rows = find_rows(file, keys)
        added = keys[rows < 0]
        removed = len(file.arrays["keys"]) - (len(keys) - len(added))
        if max(len(added), removed) > MAX_EDITED_SHARE * len(keys):
            return None
        return QuantisedMatrix(file, rows, self._fetch(space, None, added))

    def _write_matrix(self, space: str, keys: Array, name: str, previous: ArrayFile | None) -> ArrayFile:
        arrays = matrix_arrays(keys, partial(self._fetch, space, previous))
        file = publish_or_keep(self._folder / "catalogs" / name, VERSION, arrays, {"space": safe_name(space)})
        with suppress(OSError, StoreUnavailableError):
            self._evict()
        return file

    def _fetch(self, space: str, previous: ArrayFile | None, keys: Array) -> Vectors:
        """A vector for each key, from the previous matrix where it has one. Raises KeyError if one is missing."""
        rows = find_rows(previous, keys) if previous else np.full(len(keys), -1)
        new = list(Keys(keys[rows < 0]))
        found = self.get(space, new) if new else {}
        added = np.array([found[key] for key in new], np.float32)
        if previous is None:
            return added
        vectors = read_rows(previous, rows.clip(min=0))
        vectors[rows < 0] = added.reshape(-1, vectors.shape[1])
        return vectors

    def _evict(self) -> None:
        """Once a day, remove the unused matrices, and then the old vectors that no remaining matrix holds."""
        now, last_time = time.time(), self._folder / "evicted"
        if last_time.exists() and abs(now - last_time.stat().st_mtime) < EVICT_EVERY_S:
            return
        last_time.touch(0o600)
        evict_unused(self._folder / "catalogs")
        in_use: dict[str, set[str]] = {}
        for folder in self._folder.glob("catalogs/*"):
            if file := open_arrays(folder, VERSION):
                in_use.setdefault(file.meta["space"], set()).update(Keys(file.arrays["keys"]))
        self._table.remove(lambda space, key, put_at: put_at < now - KEEP_UNUSED_S and key not in in_use.get(space, ()))
