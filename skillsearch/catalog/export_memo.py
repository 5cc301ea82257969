"""Which exported copies were right last time and are untouched since, so that an export need not read them.

It only ever says to leave a copy alone. Whatever is replaced or removed is read first, and `verify` reads all.
"""

import math
import os
import stat
import time
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from skillsearch._util.records import Memo, short_hash
from skillsearch.catalog.git.ignored import rules_above
from skillsearch.catalog.project import Project
from skillsearch.loading.provider import UNSETTLED_NS


class ExportMemo:
    """Make it before any file is read. `manifests` holds the manifest of each folder of copies."""

    def __init__(
        self, project: Project, originals: Mapping[str, Path], manifests: Mapping[Path, Mapping[str, str]]
    ) -> None:
        self._memo = Memo(project.cache_dir, "exports", str(project.root))
        settled_before = time.time_ns() - UNSETTLED_NS
        rules = cache(lambda parent: short_hash(rules_above(Path(parent), project.root)))
        self._keys = {}
        for name, original in originals.items():
            path = str(original)
            # A copy may be very new: to miss an edit of it in the same tick of the clock loses nothing.
            trees = [_stat_keys(path, settled_before)]
            trees += [_stat_keys(f"{folder}{os.sep}{name}", math.inf) for folder in manifests]
            recorded = [manifest.get(name) for manifest in manifests.values()]
            if None not in trees:
                self._keys[name] = short_hash((rules(path.rpartition(os.sep)[0]), trees, recorded))
        self.right = {name for name, key in self._keys.items() if self._memo.get(name, key)}

    def save(self, written: Iterable[str]) -> None:
        """After an export without a conflict, all copies but those at the `written` paths were right as they were."""
        for name in self._keys.keys() - set(map(os.path.basename, written)):
            self._memo.put(name, self._keys[name], True)
        self._memo.save()


def _stat_keys(top: str, settled_before: float) -> list[tuple[object, ...]] | None:
    """Of a folder and all in it. None if they could miss a change: of a link, a repository or a very new file."""
    keys: list[tuple[object, ...]] = []
    paths = [top]
    try:
        for path in paths:  # grows as folders are found
            status = os.lstat(path)
            times = (status.st_mtime_ns, status.st_ctime_ns)
            if stat.S_ISLNK(status.st_mode) or path.endswith(".git") or max(times) > settled_before:
                return None
            keys.append((path, status.st_mode, status.st_ino, status.st_size, times))
            if stat.S_ISDIR(status.st_mode):
                paths += [f"{path}{os.sep}{name}" for name in os.listdir(path)]
    except FileNotFoundError:
        return None if keys else keys
    except OSError:
        return None
    return keys
