"""The index of some providers in the cache folder. One writer holds a lock; readers take none."""

import json
import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from skillsearch._util.files import cache_lock, evict_unused
from skillsearch.errors import SkillFileError
from skillsearch.index.manifest import MANIFEST, Listing, Manifest, open_manifest
from skillsearch.index.segment import FORMAT_VERSION
from skillsearch.index.snapshot import Snapshot
from skillsearch.skill import Notice, Progress, SkillProvider


class LoadResult(NamedTuple):
    """An index as one load left it."""

    key: str
    listing: Listing
    manifest: Manifest
    problems: list[Notice]
    warnings: list[Notice]
    parsed: int
    scan_seconds: float

    @property
    def snapshot(self) -> Snapshot:
        return self.manifest.snapshot

    def location(self, row: int) -> str:
        return self.listing.locations[self.manifest.positions.item(row)]

    def is_current(self, row: int) -> bool:
        """Whether the skill is still as it was indexed. If its provider cannot tell, it is."""
        listing, position = self.listing, self.manifest.positions.item(row)
        provider, location = listing.providers[listing.owners.item(position)], listing.locations[position]
        stat_key = getattr(provider, "stat_key", None)  # see FileProvider; `isinstance` would cost more than the stat
        if stat_key and stat_key(location) == listing.stat_keys[position] != "":
            return True
        content_hash = self.snapshot.content_hashes[row]
        try:
            reading = provider.read(location, content_hash)
        except Exception as error:
            return not isinstance(error, SkillFileError | LookupError)
        return reading is None or reading.content_hash == content_hash


class IndexCache:
    """Opens an index, and updates it first if its providers hold anything else. For one thread at a time."""

    def __init__(self, providers: Sequence[SkillProvider], cache_dir: Path, progress: Progress) -> None:
        self.providers = providers
        self._indexes, self._progress = cache_dir / "indexes", progress
        self.folder = self._indexes / _index_key(providers[:1])
        self._manifest: Manifest | None = None

    def load(self, suspects: Collection[str] = ()) -> LoadResult:
        """The index as the providers have it now. The locations in `suspects` are read whatever their stat keys."""
        started, providers = time.monotonic(), self.providers
        scans = [provider.scan() for provider in providers]
        # Leaving empty providers out lets a program share the index of the command line, which has only the first.
        used = [number for number, scan in enumerate(scans) if scan.stat_keys or not number]
        listing = Listing([providers[number] for number in used], [scans[number] for number in used])
        scan_seconds, key, parsed = time.monotonic() - started, _index_key(listing.providers), 0
        if key != self.folder.name:
            self.folder, self._manifest = self._indexes / key, None
        manifest = self._open()
        if suspects or not (manifest and manifest.describes(listing)):
            manifest, parsed = self._update(listing, suspects)
        self._manifest = manifest
        with suppress(OSError):
            os.utime(self.folder)  # so that it is not evicted
        problems = [*(notice for scan in scans for notice in scan.problems), *manifest.problems]
        warnings = [*(notice for scan in scans for notice in scan.warnings), *manifest.warnings]
        return LoadResult(key, listing, manifest, problems, warnings, parsed, scan_seconds)

    def _open(self) -> Manifest | None:
        known = self._manifest
        # One that could not be written is newer than the disk's. One that was evicted can still be read.
        if known is None or (known.file.stat_key and (self.folder / MANIFEST).is_dir()):
            self._manifest = open_manifest(self.folder, known)
        return self._manifest

    def _update(self, listing: Listing, suspects: Collection[str]) -> tuple[Manifest, int]:
        from skillsearch.index.update import IndexUpdate  # a process that only reads needs none of this

        with cache_lock(self.folder / "writer.lock"):
            previous = self._open()  # another writer may have done the work meanwhile
            if previous and previous.describes(listing) and not suspects:
                return previous, 0
            update = IndexUpdate(self.folder, listing, previous, self._progress)
            manifest = update.run([listing.locations.index(at) for at in suspects if at in listing.locations])
        if previous is None:
            evict_unused(self._indexes)
        return manifest, update.parsed


def _index_key(providers: Sequence[SkillProvider]) -> str:
    """With the format's version, so that two releases that share a cache do not rebuild each other's index."""
    return xxh3_128_hexdigest(json.dumps([FORMAT_VERSION, *(provider.key for provider in providers)]).encode())
