"""Named arrays in one checksummed file, which is memory-mapped and never changed.

Layout: each array, aligned; a JSON header; the header's length; a checksum of all that came before. The header comes
last so that arrays can be written piece by piece, without being held in memory.

A file is replaced by publishing a newer generation in the same folder, since Windows cannot rename over a mapped file.
"""

import errno
import json
import logging
import math
import mmap
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from skillsearch._util.files import remove_abandoned_drafts, write_atomically
from skillsearch._util.paths import make_private

logger = logging.getLogger(__name__)

Array = NDArray[Any]
Pieces = Array | Sequence[Array] | Callable[[], Iterable[Array]]
"""An array, or its pieces (at least one) along the first axis, or a function that yields them."""
Arrays = Mapping[str, Pieces]
Meta = Mapping[str, Any]  # JSON-ready

SUFFIX = ".arrays"
ALIGNMENT = 64
TRAILER_BYTES = 16
READ_BYTES = 1 << 18
MIN_MAPPED_BYTES = 1 << 20  # a smaller file is quicker to read


class LostFileError(Exception):
    """An `UnmappedFile` was deleted. It is no OSError, which would be taken for a disk that refuses a write."""


class ArrayFile(NamedTuple):
    """An opened file of arrays."""

    arrays: Mapping[str, Array]
    meta: Meta
    checksum: str
    offsets: Mapping[str, int]
    stat_key: tuple[object, ...] = ()  # the file's path, size, inode and mtime; empty if it is only in memory
    descriptor: int | None = None  # open for as long as any of the arrays lives

    @property
    def path(self) -> Path | None:
        return Path(str(self.stat_key[0])) if self.stat_key else None

    def read(self, name: str, start: int, end: int) -> bytes:
        """A range of an array's bytes. Reading it through the map could make megabytes around it resident."""
        return self.read_many(name, [(start, end)])[0]

    def read_many(self, name: str, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        """As `read`, for several ranges."""
        if self.descriptor is None:
            data = self.arrays[name].reshape(-1).view(np.uint8).data
            return [bytes(data[start:end]) for start, end in ranges]
        offset = self.offsets[name]
        return [os.pread(self.descriptor, end - start, offset + start) for start, end in ranges]

    def slice(self, name: str, start: int = 0, end: int | None = None) -> Array:
        """`arrays[name][start:end]`, read in the same way."""
        array = self.arrays[name]
        end = len(array) if end is None else end
        row_bytes = array.itemsize * math.prod(array.shape[1:])
        data = self.read(name, start * row_bytes, end * row_bytes)
        return np.frombuffer(data, array.dtype).reshape(-1, *array.shape[1:])


class UnmappedFile:
    """A file of arrays that is opened for each read, so that hundreds can be merged without holding any."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            size = file.seek(-TRAILER_BYTES, os.SEEK_END)
            length = int.from_bytes(file.read(8), "little")
            file.seek(size - length)
            self._layout = json.loads(file.read(length))["arrays"]

    def slice(self, name: str, start: int = 0, end: int | None = None) -> Array:
        """As `ArrayFile.slice`."""
        dtype, (rows, *shape), offset = self._layout[name]
        end = rows if end is None else end
        row_bytes = np.dtype(dtype).itemsize * math.prod(shape)
        try:
            with open(self._path, "rb") as file:  # noqa: PTH123 - pathlib would double the time
                file.seek(offset + start * row_bytes)
                return np.frombuffer(file.read((end - start) * row_bytes), dtype).reshape(-1, *shape)
        except FileNotFoundError as error:
            raise LostFileError(self._path) from error


def write_arrays(path: Path, version: int, arrays: Arrays, meta: Meta) -> None:
    """Write one file, all or nothing. Raises OSError."""
    make_private(path.parent)
    write_atomically(path, _pack(version, arrays, meta), private=True, durable=False)


def publish_arrays(folder: Path, version: int, arrays: Arrays, meta: Meta) -> ArrayFile:
    """Write a new generation, remove the older ones, and return it mapped. Raises OSError."""
    older = _generations(folder)
    number = max([time.time_ns(), *(int(old.stem) + 1 for old in older)])  # the clock may have been set back
    path = folder / f"{number:020}{SUFFIX}"
    write_arrays(path, version, arrays, meta)
    with path.open("rb") as file:
        published = _load(file, version)
    for old in older:
        with suppress(OSError):
            old.unlink()
    remove_abandoned_drafts(folder)
    return published


def publish_or_keep(folder: Path, version: int, arrays: Arrays, meta: Meta, *, quiet: bool = False) -> ArrayFile:
    """As `publish_arrays`, but what the disk refuses is kept in memory, with a warning unless `quiet`."""
    try:
        with suppress(FileNotFoundError):  # the cache was deleted meanwhile, so write it again
            return publish_arrays(folder, version, arrays, meta)
        return publish_arrays(folder, version, arrays, meta)
    except OSError as error:
        if not quiet:
            warn_unwritable(error)
        return arrays_in_memory(version, arrays, meta)


def warn_unwritable(error: OSError) -> None:
    """Log, once in a process for each cause, that the cache cannot be written."""
    _warn_once(error.errno, error.strerror or str(error))


def arrays_in_memory(version: int, arrays: Arrays, meta: Meta) -> ArrayFile:
    """What `publish_arrays` would return, without touching the disk."""
    return _unpack(b"".join(_pack(version, arrays, meta)), version)


def open_arrays(folder: Path, version: int, known: ArrayFile | None = None) -> ArrayFile | None:
    """The newest generation; None if it is absent, damaged or of another version. `known` is reused if still newest."""
    while generations := _generations(folder):
        try:
            with generations[-1].open("rb") as file:
                if known and known.stat_key == _stat_key(file):
                    return known
                return _load(file, version) if _is_intact(file) else None
        except (OSError, ValueError):
            if generations == _generations(folder):  # otherwise a writer has just superseded it
                break
    return None


@cache
def _warn_once(code: int | None, cause: str) -> None:
    is_refused = code in (errno.EACCES, errno.EPERM, errno.EROFS)
    logger.warning(
        "cannot write to the cache (%s), so new work is kept in memory and done again at each start. "
        "%s, or set SKILLSEARCH_CACHE_DIR to a writable folder.",
        cause,
        "Run `skillsearch index --shared` when building the image" if is_refused else "Free some space",
    )


def _generations(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.suffix == SUFFIX and path.stem.isdecimal())
    except OSError:
        return []


def _stat_key(file: BinaryIO) -> tuple[object, ...]:
    status = os.fstat(file.fileno())
    return file.name, status.st_size, status.st_ino, status.st_mtime_ns


def _is_intact(file: BinaryIO) -> bool:
    checksum = xxhash.xxh3_64()
    end = os.fstat(file.fileno()).st_size - 8
    for start in range(0, end, READ_BYTES):  # read, not mapped, so that checking makes nothing resident
        checksum.update(file.read(min(READ_BYTES, end - start)))
    return checksum.digest() == file.read()


def _load(file: BinaryIO, version: int) -> ArrayFile:
    if os.fstat(file.fileno()).st_size < MIN_MAPPED_BYTES:
        file.seek(0)
        return _unpack(file.read(), version)._replace(stat_key=_stat_key(file))
    contents = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    descriptor = None
    if hasattr(os, "pread"):
        descriptor = os.dup(file.fileno())
        weakref.finalize(contents, os.close, descriptor).atexit = False
    return _unpack(contents, version)._replace(stat_key=_stat_key(file), descriptor=descriptor)


def _pack(version: int, arrays: Arrays, meta: Meta) -> Iterator[bytes | memoryview]:
    checksum = xxhash.xxh3_64()
    for chunk in _chunks(version, arrays, meta):
        checksum.update(chunk)
        yield chunk
    yield checksum.digest()


def _chunks(version: int, arrays: Arrays, meta: Meta) -> Iterator[bytes | memoryview]:
    layout = {}
    offset = 0
    for name, value in arrays.items():
        start = offset
        rows = 0
        for piece in _pieces(value):
            yield np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data
            offset += piece.nbytes
            rows += len(piece)
            layout[name] = [piece.dtype.str, [rows, *piece.shape[1:]], start]
        padding = -offset % ALIGNMENT
        yield bytes(padding)
        offset += padding
    header = json.dumps({"version": version, "arrays": layout, "meta": meta}).encode()
    yield header + len(header).to_bytes(8, "little")


def _pieces(value: Pieces) -> Iterable[Array]:
    if isinstance(value, np.ndarray):
        return [value]
    return value() if callable(value) else value


def _unpack(contents: bytes | mmap.mmap, version: int) -> ArrayFile:
    length = int.from_bytes(contents[-TRAILER_BYTES:-8], "little")
    header = json.loads(contents[-TRAILER_BYTES - length : -TRAILER_BYTES])
    if header["version"] != version:
        raise ValueError(f"format version {header['version']}, not {version}")
    arrays = {
        name: np.frombuffer(contents, dtype, math.prod(shape), offset).reshape(shape)
        for name, (dtype, shape, offset) in header["arrays"].items()
    }
    offsets = {name: offset for name, (_, _, offset) in header["arrays"].items()}
    return ArrayFile(arrays, header["meta"], contents[-8:].hex(), offsets)
