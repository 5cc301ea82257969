"""Replacing and locking files so that a crash or another process never sees half of one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch._util.paths import make_private

if TYPE_CHECKING:
    from filelock import BaseFileLock

TURN_WAIT_S = 30


def write_atomically(
    path: Path, chunks: Iterable[bytes | memoryview], *, private: bool = False, durable: bool = True
) -> None:
    """Replace `path` whole. It keeps its mode unless `private`, and is flushed to the disk if `durable`."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if private else 0o666)) as file:
            if not private:
                with suppress(FileNotFoundError):
                    draft.chmod(path.stat().st_mode)
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_lock(path: Path, timeout: float = -1) -> "BaseFileLock":
    """A lock between processes and threads, freed when its holder dies. Waiting past `timeout` raises TimeoutError."""
    from filelock import FileLock  # slow to import, and readers never need it

    make_private(path.parent)
    return FileLock(path, timeout=timeout, mode=0o600)


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """A lock that only saves repeating work, so a stuck holder or a read-only folder does not stop the caller."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(file_lock(path, TURN_WAIT_S))
        yield
