"""A catalog's index on disk, and how it is brought up to date. One writer holds a lock; readers take none."""

import json
import logging
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from skillsearch._util.arrays import ArrayFile, Pieces, arrays_in_memory, open_arrays, publish_arrays
from skillsearch._util.files import cache_lock
from skillsearch.index.snapshot import Snapshot
from skillsearch.skill import Notice, Progress, Scan, SkillProvider

logger = logging.getLogger(__name__)

FORMAT_VERSION = 7  # raise it when the parser, the analyzer, the weights in postings or the arrays change
KEEP_INDEXES = 64
KEEP_UNUSED_S = 30 * 24 * 3600


class Update(NamedTuple):
    snapshot: Snapshot
    problems: list[Notice]
    warnings: list[Notice]
    parsed: int


class IndexCache:
    """Keyed by its providers. It holds a snapshot, and a ledger that says which snapshot the providers call for."""

    def __init__(self, providers: Sequence[SkillProvider], cache_dir: Path, progress: Progress) -> None:
        self.providers = providers
        self.key = _digest([provider.key for provider in providers])
        self.folder = cache_dir / "indexes" / self.key
        self._progress = progress
        self._files: dict[str, ArrayFile] = {}
        self._snapshot: Snapshot | None = None
        self._unwritable = False

    def update(self) -> Update:
        scans = [provider.scan() for provider in self.providers]
        stamps = [("\0".join(scan.stamps), "\0".join(scan.stamps.values())) for scan in scans]
        signature = _digest(stamps) if all(all(scan.stamps.values()) for scan in scans) else None
        parsed = 0
        if not self._is_current(signature):
            with cache_lock(self.folder / "writer.lock"):
                if not self._is_current(signature):
                    parsed = self._rewrite(scans, signature)
        with suppress(OSError):
            os.utime(self.folder)  # marks it as in use
        if self._snapshot is None or self._snapshot.file is not self._files["snapshot"]:
            self._snapshot = Snapshot(self._files["snapshot"])
        problems, warnings = (self._notices(scans, kind) for kind in ("problems", "warnings"))
        return Update(self._snapshot, problems, warnings, parsed)

    def _notices(self, scans: list[Scan], kind: str) -> list[Notice]:
        stored = [Notice(Path(path), message, line) for path, message, line in self._files["ledger"].meta[kind]]
        return [*(notice for scan in scans for notice in getattr(scan, kind)), *stored]

    def _is_current(self, signature: str | None) -> bool:
        for name in ("ledger", "snapshot"):
            known = self._files.get(name)
            if known and not known.stat_key:
                continue  # held in memory, so newer than what the disk has
            if file := open_arrays(self.folder / name, FORMAT_VERSION, known):
                self._files[name] = file
            else:
                self._files.pop(name, None)
        ledger, snapshot = self._files.get("ledger"), self._files.get("snapshot")
        if not (signature and ledger and snapshot):
            return False
        return bool(ledger.meta["signature"] == signature and ledger.meta["snapshot"] == snapshot.checksum)

    def _rewrite(self, scans: list[Scan], signature: str | None) -> int:
        from skillsearch.index.builder import build_arrays  # a process that only reads needs none of this
        from skillsearch.index.manifest import Manifest

        ledger = Manifest(self.providers, self._files.get("ledger"))
        ledger.follow(scans, self._progress)
        previous = Snapshot(self._files["snapshot"]) if "snapshot" in self._files else None
        rows, notices = ledger.choose_rows(previous)
        if previous is None or rows != list(range(len(previous))):
            self._publish("snapshot", build_arrays(rows, previous), {})
        signature = signature if ledger.is_settled else None
        meta = {"signature": signature, "snapshot": self._files["snapshot"].checksum, **notices}
        self._publish("ledger", ledger.arrays(), meta)
        if previous is None:
            _forget_unused(self.folder.parent)
        return len(ledger.fresh)

    def _publish(self, name: str, arrays: Mapping[str, Pieces], meta: dict[str, Any]) -> None:
        try:
            self._files[name] = publish_arrays(self.folder / name, FORMAT_VERSION, arrays, meta)
        except OSError as error:
            self._files[name] = arrays_in_memory(FORMAT_VERSION, arrays, meta)
            if not self._unwritable:
                logger.warning(
                    "cannot write the index (%s), so it is kept in memory and made again at each start. "
                    "Free some space, or set SKILLSEARCH_CACHE_DIR to a writable folder.",
                    error,
                )
            self._unwritable = True


def _digest(value: object) -> str:
    return xxh3_128_hexdigest(json.dumps(value).encode())


def _forget_unused(indexes: Path) -> None:
    import shutil

    with suppress(OSError):
        by_use = sorted(((folder.stat().st_mtime, folder) for folder in indexes.iterdir()), reverse=True)
        for position, (used, folder) in enumerate(by_use):
            if position >= KEEP_INDEXES or used < time.time() - KEEP_UNUSED_S:
                shutil.rmtree(folder, ignore_errors=True)
