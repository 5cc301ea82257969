"""The built model in the cache: three files, of which no byte is used unchecked.

The arrays hold the graph, the tokenizer and the checksums of the other two, and are written last.
"""

import logging
import mmap
import shutil
from collections.abc import Callable, Mapping, Set
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from skillsearch._util.arrays import SUFFIX, Array, open_arrays, publish_arrays
from skillsearch._util.files import file_lock, write_atomically
from skillsearch._util.paths import make_private
from skillsearch.embedding.granite.pinned import BUILD
from skillsearch.errors import EmbedderError

logger = logging.getLogger(__name__)

WEIGHTS = "weights.bin"
TABLE = "table.bin"
MAX_TOKENS = 512


class DamagedModelError(EmbedderError):
    """A built file that is missing or fails its checksum."""

    def __init__(self, builds: Set[Path]) -> None:
        super().__init__(
            "the default model in the cache is damaged. To rebuild it, load again or run: skillsearch index"
        )
        self.builds = builds


class ModelFiles(NamedTuple):
    arrays: Mapping[str, Array]
    meta: Mapping[str, Any]
    weights: bytes | Path
    table: memoryview | mmap.mmap
    builds: Set[Path] = frozenset()  # the arrays files that were there when these were opened

    def check_weights(self) -> None:
        if isinstance(self.weights, Path):
            with suppress(OSError, ValueError), _map(self.weights) as weights:
                if xxhash.xxh3_64_hexdigest(weights) == self.meta["weights_checksum"]:
                    return
            raise DamagedModelError(self.builds)

    def row(self, token: int) -> bytes:
        """A token's quantised row. Each has its own checksum, so that a start never reads the whole table."""
        width = self.meta["width"]
        row = bytes(self.table[token * width : (token + 1) * width])
        if isinstance(self.table, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self.table.madvise(mmap.MADV_DONTNEED)  # one read can make megabytes around it resident
        if xxhash.xxh32_intdigest(row) != self.arrays["row_checksums"][token]:
            raise DamagedModelError(self.builds)
        return row


def model_folder(cache_dir: Path) -> Path:
    return cache_dir / "encoder" / f"v{BUILD}"


def builds_in(folder: Path) -> set[Path]:
    try:
        return {path for path in folder.iterdir() if path.suffix == SUFFIX}
    except OSError:
        return set()


def open_parts(folder: Path) -> ModelFiles:
    builds = builds_in(folder)
    with suppress(OSError, ValueError):
        if stored := open_arrays(folder, BUILD):
            return ModelFiles(stored.arrays, stored.meta, folder / WEIGHTS, _map(folder / TABLE), builds)
    raise DamagedModelError(builds)


def build_once(folder: Path, make: Callable[[], ModelFiles], damaged: Set[Path] = frozenset()) -> ModelFiles | None:
    """Store `make()`, unless another process just has. Returns the parts only when they could not be stored."""
    with ExitStack() as lock:
        with suppress(OSError):  # a folder that cannot be locked cannot be written either
            lock.enter_context(file_lock(folder.with_suffix(".lock")))
        if builds_in(folder) - damaged:
            return None
        parts = make()
        assert isinstance(parts.weights, bytes)
        try:
            for draft in make_private(folder).glob(".*.tmp"):  # of a build that was killed
                draft.unlink()
            write_atomically(folder / WEIGHTS, [parts.weights], private=True, durable=False)
            write_atomically(folder / TABLE, [memoryview(parts.table)], private=True, durable=False)
            publish_arrays(folder, BUILD, parts.arrays, parts.meta)
        except OSError as error:
            shutil.rmtree(folder, ignore_errors=True)  # half a build would only keep a full disk full
            logger.warning("Cannot store the model in %s (%s), so every process will build it anew.", folder, error)
            return parts
    return None


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
