"""Calls back when anything changes under some folders, which need not exist yet."""

import atexit
import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import watchfiles

logger = logging.getLogger(__name__)

SETTLE_MS, LONGEST_BURST_MS, POLL_MS = 50, 400, 300
CLOSE_WAIT_S = 0.6


class Watcher:
    """A thread that calls `reload`, which must not raise, after each burst of changes outside the cache."""

    def __init__(self, paths: Callable[[], Iterable[Path]], reload: Callable[[], object], cache_dir: Path) -> None:
        self._paths, self._reload, self._cache_dir = paths, reload, cache_dir.resolve()
        self.is_watching = True
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="skillsearch-watch", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._stop.set()
        if self._thread is not threading.current_thread():
            self._thread.join(CLOSE_WAIT_S)

    def _run(self) -> None:
        try:
            while not self._stop.is_set():
                try:
                    self._watch(self._present())
                except FileNotFoundError:  # a folder went while the watch was being set up
                    self._stop.wait(POLL_MS / 1000)
        except Exception as error:
            self.is_watching = False
            logger.warning("cannot follow edits as they happen, so calls will scan for them: %s", error)

    def _watch(self, present: dict[Path, int]) -> None:
        """Watch until a folder appears, goes or is replaced.

        A missing folder is polled for, since watching its parent could mean watching a whole home folder.
        """
        if not present:
            self._reload()
            # Look before waiting: the reload may have found a folder that is gone again by the next poll.
            while not (self._present() or self._stop.wait(POLL_MS / 1000)):
                pass
            return
        holds_skills = any(path.is_relative_to(self._cache_dir) for path in present)
        bursts = watchfiles.watch(
            *present,
            watch_filter=lambda _, path: holds_skills or not Path(path).is_relative_to(self._cache_dir),
            step=SETTLE_MS,
            debounce=LONGEST_BURST_MS,
            rust_timeout=POLL_MS,
            yield_on_timeout=True,
            stop_event=self._stop,
            ignore_permission_denied=True,
        )
        for number, changes in enumerate(bursts):
            if changes or number == 0:  # the first time, for what changed before the watch began
                self._reload()
            # A folder made in place of a removed one may get the same inode, but is not watched.
            removed = {Path(path) for change, path in changes if change is watchfiles.Change.deleted}
            if self._present() != present or not removed.isdisjoint(present):
                return

    def _present(self) -> dict[Path, int]:
        """The folders that exist, with their inodes."""
        present = {}
        for path in self._paths():
            with suppress(OSError):
                present[path.resolve()] = path.stat().st_ino
        return present
