"""Chroma inside this process. It corrupts a folder that two processes share, so the second is refused."""

import ctypes
import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from skillsearch._util.files import write_atomically
from skillsearch._util.paths import make_private
from skillsearch._util.process import PerProcess
from skillsearch.errors import StoreError, StoreUnavailableError, needs_extra
from skillsearch.stores.chroma import CONFIGURATION

logger = logging.getLogger(__name__)

# Chroma saves its search graph with a pickle, and crashes the process on a damaged one. Never saved, it is made again
# from the vectors in SQLite.
UNSAVED_GRAPH: Any = {"hnsw": {**CONFIGURATION["hnsw"], "sync_threshold": 1 << 30}}
IN_USE = (
    "another process has the embedded Chroma in {} open, and sharing it would corrupt it. Close that process, or "
    "use a store that processes can share: 'local', or 'chroma:http://host:port' with `chroma run`"
)


class EmbeddedChroma:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def call(self, collection: str, operation: str, **arguments: Any) -> Mapping[str, Any]:
        with needs_extra("chroma"):
            import chromadb  # noqa: F401  # slow, so not while holding the lock that `close` needs

        with _turn.get():
            if self._folder not in _open:
                _open[self._folder] = _OpenFolder(self._folder)
            opened = _open[self._folder]
            if opened.pid != os.getpid():
                raise StoreError(IN_USE.format(self._folder))
            opened.users.add(self)
            return opened.call(collection, operation, arguments)

    def close(self) -> None:
        with _turn.get():
            if (opened := _open.get(self._folder)) and opened.pid == os.getpid():
                opened.users.discard(self)
                if not opened.users:
                    _open.pop(self._folder).close()


class _OpenFolder:
    """The one client of a folder, shared by the stores of the process that holds its lock."""

    def __init__(self, folder: Path) -> None:
        self.pid = os.getpid()
        self.users: set[EmbeddedChroma] = set()
        self._data, self._seal = folder / "data", folder / "seal"
        self._client: Any = None
        self._collections: dict[str, Any] = {}
        try:
            self._lock = FileLock(make_private(folder) / "lock", timeout=0, mode=0o600, thread_local=False)
            self._lock.acquire()
        except TimeoutError:
            raise StoreError(IN_USE.format(folder)) from None
        except OSError as error:
            raise StoreUnavailableError(f"embedded Chroma needs a cache that it can write to: {error}") from error
        with suppress(OSError):  # Chroma does not notice changed bytes. After a kill there is no seal to check.
            sealed = self._seal.read_bytes()
            self._seal.unlink()
            if sealed != self._digest():
                shutil.rmtree(self._data)

    def call(self, collection: str, operation: str, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            return self._call(collection, operation, arguments)
        except StoreUnavailableError as error:
            if operation == "query":  # it may only have lost a key; a damaged folder fails the next `get` too
                raise
            logger.info("rebuilding %s: %s", self._data, error)
        self._disconnect()
        shutil.rmtree(self._data, ignore_errors=True)
        with suppress(StoreUnavailableError):  # after a failed start, Chroma fails once more as it forgets that start
            return self._call(collection, operation, arguments)
        return self._call(collection, operation, arguments)

    def close(self) -> None:
        self._disconnect()
        with suppress(OSError):
            write_atomically(self._seal, [self._digest()], private=True, durable=False)
        self._lock.release()

    def _digest(self) -> bytes:
        with (self._data / "chroma.sqlite3").open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    def _call(self, collection: str, operation: str, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        from chromadb import PersistentClient
        from chromadb.config import Settings
        from chromadb.errors import InvalidArgumentError

        try:
            if self._client is None:
                # Stated, because Chroma also takes its settings from the environment and from any .env file.
                settings = Settings(
                    chroma_api_impl="chromadb.api.rust.RustBindingsAPI",
                    anonymized_telemetry=False,
                    chroma_otel_granularity="none",
                )
                self._client = PersistentClient(make_private(self._data), settings)
            if collection not in self._collections:
                self._collections[collection] = self._client.get_or_create_collection(
                    collection, configuration=UNSAVED_GRAPH, embedding_function=None
                )
            return getattr(self._collections[collection], operation)(**arguments) or {}
        except InvalidArgumentError as error:
            raise StoreError(f"Chroma refused the vectors: {error}") from error
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in Chroma's Rust is not an Exception
            raise StoreUnavailableError(f"embedded Chroma failed in {self._data}: {error}") from error

    def _disconnect(self) -> None:
        client, self._client, self._collections = self._client, None, {}
        if client:
            client.close()


_open: dict[Path, _OpenFolder] = {}
_turn = PerProcess(threading.Lock)


def _abandon_inherited() -> None:
    """Never free a parent's client, even at exit: that waits for threads which a child does not have."""
    for opened in _open.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(opened))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited)
