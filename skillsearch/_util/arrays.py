"""Named arrays in one checksummed file that is mapped, never changed, and superseded by an atomic rename.

A folder holds generations of one such file, and the newest counts: Windows cannot rename over a mapped file.
Layout: a checksum of all that follows, the header's length, a JSON header, then each array, aligned.
"""

import json
import math
import mmap
import os
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from skillsearch._util.files import write_atomically
from skillsearch._util.paths import make_private

Array = NDArray[Any]
Pieces = Array | Sequence[Array]  # a list is stored as one array, joined on its first axis, without a copy

SUFFIX = ".arrays"
ALIGNMENT = 64
READ_SIZE = 1 << 18
MAP_FROM = 1 << 20  # a smaller file is quicker to read
ABANDONED_AFTER_S = 600


class ArrayFile(NamedTuple):
    arrays: Mapping[str, Array]
    meta: Mapping[str, Any]
    checksum: str
    offsets: Mapping[str, int]
    stamp: tuple[int, ...] = ()  # of the file it was read from
    descriptor: int | None = None  # open for as long as any of the arrays lives

    def read(self, name: str, start: int, end: int) -> bytes:
        """Part of an array of bytes. Touching it through the map could make megabytes around it resident."""
        if self.descriptor is None:
            return self.arrays[name][start:end].tobytes()
        return os.pread(self.descriptor, end - start, self.offsets[name] + start)


def publish_arrays(folder: Path, version: int, arrays: Mapping[str, Pieces], meta: Mapping[str, Any]) -> ArrayFile:
    """Write a new generation, remove the older ones, and return it mapped. Raises OSError."""
    older = _generations(make_private(folder))
    path = folder / f"{max([time.time_ns(), *(int(old.stem) + 1 for old in older)]):020}{SUFFIX}"
    write_atomically(path, _pack(version, arrays, meta), private=True, durable=False)
    with path.open("rb") as file:
        published = _load(file, version)
    for old in [*older, *folder.glob(".*.tmp")]:
        with suppress(OSError):
            if old.suffix == SUFFIX or old.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                old.unlink()
    return published


def arrays_in_memory(version: int, arrays: Mapping[str, Pieces], meta: Mapping[str, Any]) -> ArrayFile:
    """What `publish_arrays` would return, for when the disk cannot be written."""
    return _unpack(b"".join(_pack(version, arrays, meta)), version)


def open_arrays(folder: Path, version: int, known: ArrayFile | None = None) -> ArrayFile | None:
    """The newest generation; None if it is absent, damaged or of another version. `known` is reused if still newest."""
    while generations := _generations(folder):
        try:
            with generations[-1].open("rb") as file:
                if known and known.stamp == _stamp(file):
                    return known
                return _load(file, version) if _is_intact(file) else None
        except (OSError, ValueError):
            if generations == _generations(folder):  # otherwise a writer has just superseded it
                break
    return None


def _generations(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.suffix == SUFFIX and path.stem.isdecimal())
    except OSError:
        return []


def _stamp(file: BinaryIO) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_ino, status.st_mtime_ns


def _is_intact(file: BinaryIO) -> bool:
    """Read rather than mapped, so that checking does not make every page resident."""
    expected, actual = file.read(8), xxhash.xxh3_64()
    while block := file.read(READ_SIZE):
        actual.update(block)
    return actual.digest() == expected


def _load(file: BinaryIO, version: int) -> ArrayFile:
    stamp = _stamp(file)
    file.seek(0)
    if stamp[0] < MAP_FROM:
        return _unpack(file.read(), version)._replace(stamp=stamp)
    contents, descriptor = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), None
    if hasattr(os, "pread"):
        descriptor = os.dup(file.fileno())
        weakref.finalize(contents, os.close, descriptor).atexit = False
    return _unpack(contents, version)._replace(stamp=stamp, descriptor=descriptor)


def _pack(version: int, arrays: Mapping[str, Pieces], meta: Mapping[str, Any]) -> list[bytes | memoryview]:
    layout, offset = {}, 0
    chunks: list[bytes | memoryview] = []
    for name, value in arrays.items():
        pieces = [value] if isinstance(value, np.ndarray) else value
        layout[name] = [pieces[0].dtype.str, [sum(map(len, pieces)), *pieces[0].shape[1:]], offset]
        size = sum(piece.nbytes for piece in pieces)
        chunks += [np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data for piece in pieces]
        chunks.append(bytes(-size % ALIGNMENT))
        offset += size + len(chunks[-1])
    header = json.dumps({"version": version, "arrays": layout, "meta": meta}).encode()
    header += b" " * (-(16 + len(header)) % ALIGNMENT)
    chunks.insert(0, len(header).to_bytes(8, "little") + header)
    checksum = xxhash.xxh3_64()
    for chunk in chunks:
        checksum.update(chunk)
    return [checksum.digest(), *chunks]


def _unpack(contents: bytes | mmap.mmap, version: int) -> ArrayFile:
    start = 16 + int.from_bytes(contents[8:16], "little")
    header = json.loads(contents[16:start])
    if header["version"] != version:
        raise ValueError(f"format version {header['version']}, not {version}")
    arrays = {
        name: np.frombuffer(contents, dtype, math.prod(shape), start + offset).reshape(shape)
        for name, (dtype, shape, offset) in header["arrays"].items()
    }
    offsets = {name: start + offset for name, (_, _, offset) in header["arrays"].items()}
    return ArrayFile(arrays, header["meta"], contents[:8].hex(), offsets)
