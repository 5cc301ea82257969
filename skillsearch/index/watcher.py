"""Calls back when anything changes under some folders, which need not exist yet."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from threading import Event

import watchfiles

from skillsearch.index.worker import Worker

logger = logging.getLogger(__name__)

SETTLE_MS = 50
LONGEST_BURST_MS = 400
POLL_MS = 300
CLOSE_WAIT_S = 0.6


class Watcher(Worker):
    """Calls `reload`, which must not raise, after each burst of changes outside the cache."""

    def __init__(self, paths: Callable[[], Iterable[Path]], reload: Callable[[], object], cache_dir: Path) -> None:
        super().__init__("skillsearch-watch", CLOSE_WAIT_S)
        self._paths = paths
        self._reload = reload
        self._cache_dir = cache_dir.resolve()
        self.is_watching = True
        self.start(self._run)

    def _run(self, stop: Event) -> None:
        try:
            while not stop.is_set():
                try:
                    self._watch(stop)
                except FileNotFoundError:  # a folder went while the watch was being set up
                    stop.wait(POLL_MS / 1000)
        except Exception as error:
            self.is_watching = False
            logger.warning("cannot follow edits as they happen, so calls will scan for them: %s", error)

    def _watch(self, stop: Event) -> None:
        """Watch until a folder appears, goes or is replaced.

        A missing folder is polled for, since watching its parent could mean watching a whole home folder.
        """
        present = self._present()
        if not present:
            self._reload()
            # Look before waiting: the reload may have found a folder that is gone again by the next poll.
            while not (self._present() or stop.wait(POLL_MS / 1000)):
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
            stop_event=stop,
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
