"""Vectors, keys and ways to spoil a file, for the tests of stores and of resilience."""

import os
import random
import sqlite3
from contextlib import closing

import numpy as np

from skillsearch._util.arrays import SUFFIX, open_arrays, publish_arrays


def unit_vectors(count, size=48, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, size)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def keys_for(count, start=0):
    return [f"{number:032x}" for number in range(start, start + count)]


def files_under(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def flip_bytes(path):
    contents = bytearray(path.read_bytes())
    for position in random.Random(len(contents)).sample(range(len(contents)), min(len(contents), 64)):
        contents[position] ^= 0xFF
    path.write_bytes(contents)


def from_another_version(path):
    if path.suffix == SUFFIX:
        [file] = filter(None, (open_arrays(path.parent, version) for version in range(100)))
        publish_arrays(path.parent, 1000, {name: np.zeros(3) for name in file.arrays}, {})
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as db:
            db.executescript("ALTER TABLE vectors RENAME TO newer; PRAGMA user_version = 1000")


DAMAGE = {
    "emptied": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "overwritten": lambda path: path.write_bytes(random.Random(0).randbytes(path.stat().st_size)),
    "flipped": flip_bytes,
    "removed": lambda path: path.unlink(),
    "another version": from_another_version,
}
