"""Chroma inside this process. It corrupts a folder that two processes share, so the second is refused."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from skillsearch._util.paths import make_private
from skillsearch._util.process import PerProcess, keep_after_fork
from skillsearch.errors import StoreError, StoreUnavailableError, needs_extra
from skillsearch.stores.chroma import CONFIGURATION, ChromaStore, collection_name

# Chroma saves its search graph with a pickle, and a damaged one crashes the process. With this threshold the graph is
# never saved, and is made again from the vectors in SQLite.
UNSAVED_GRAPH: Any = {"hnsw": {**CONFIGURATION["hnsw"], "sync_threshold": 1 << 30}}
IN_USE = (
    "another process has the embedded Chroma in {} open, and sharing it would corrupt it. Close that process, or "
    "use a store that processes can share: 'local', or 'chroma:http://host:port' with `chroma run`"
)

_open_folders: dict[Path, "_OpenFolder"] = {}
_lock = PerProcess(threading.Lock)


class EmbeddedChroma(ChromaStore):
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def _call(self, space: str, operation: str, **arguments: Any) -> Mapping[str, Any]:
        with needs_extra("chroma"):
            import chromadb  # noqa: F401  # slow, so not while holding the lock that `close` needs

        with _lock.get():
            opened = _open_folders.get(self._folder) or _OpenFolder(self._folder, users=set())
            if opened.pid != os.getpid():
                raise StoreError(IN_USE.format(self._folder))
            if not (self._folder / "lock").exists():  # the cache was deleted, and its client can no longer write
                opened.close()
                opened = _OpenFolder(self._folder, opened.users)
            opened.users.add(self)
            return opened.call(collection_name(space), operation, arguments)

    def close(self) -> None:
        with _lock.get():
            opened = _open_folders.get(self._folder)
            if opened and opened.pid == os.getpid():
                opened.users.discard(self)
                if not opened.users:
                    opened.close()


class _OpenFolder:
    """The one client of a folder, kept in `_open_folders` and shared by the stores of the process with its lock."""

    def __init__(self, folder: Path, users: set[EmbeddedChroma]) -> None:
        self.pid = os.getpid()
        self.users = users
        self._folder = folder
        self._data = folder / "data"
        self._client: Any = None
        self._collections: dict[str, Any] = {}
        try:
            self._file_lock = FileLock(make_private(folder) / "lock", timeout=0, mode=0o600, thread_local=False)
            self._file_lock.acquire()
        except TimeoutError:
            raise StoreError(IN_USE.format(folder)) from None
        except OSError as error:
            raise StoreUnavailableError(f"embedded Chroma needs a cache that it can write to: {error}") from error
        _open_folders[folder] = keep_after_fork(self)

    def call(self, collection: str, operation: str, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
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
            raise StoreUnavailableError(
                f"embedded Chroma failed ({error}). If that goes on, stop the program and delete {self._data}"
            ) from error

    def close(self) -> None:
        del _open_folders[self._folder]
        if self._client:
            self._client.close()
        self._file_lock.release()
