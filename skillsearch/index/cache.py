"""The index of some providers in the cache folder. One writer holds a lock; readers take none.

The skills of a program's providers are added to that index in memory. Nothing tells whose they are, since two tenants
may use one class with the same stat keys, so they are never stored.
"""

import json
import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from skillsearch._util.arrays import LostFileError
from skillsearch._util.files import cache_lock, evict_unused
from skillsearch.errors import SkillFileError
from skillsearch.index.guard import GuardedProvider
from skillsearch.index.manifest import MANIFEST, Listing, Manifest, open_manifest
from skillsearch.index.segment import FORMAT_VERSION
from skillsearch.index.snapshot import Snapshot
from skillsearch.skill import Notice, Progress, SkillProvider

# The providers that are stored, each with a `key` that names its files. By module, so that no subclass counts.
STORED_PROVIDERS = ("skillsearch.loading.provider", "skillsearch.catalog.sources.search")


class Selection(NamedTuple):
    """How a snapshot's rows relate to the stored index."""

    index_key: str
    private: NDArray[np.bool_]  # for each row, whether only this service has it


class LoadResult(NamedTuple):
    """An index as one load left it."""

    key: str
    providers: Sequence[SkillProvider]
    stored_count: int  # of the providers, from the first
    failures: Mapping[int, Exception]  # by the provider's number
    listing: Listing
    manifest: Manifest
    problems: list[Notice]
    warnings: list[Notice]
    parsed: int
    scan_seconds: float

    @property
    def snapshot(self) -> Snapshot:
        return self.manifest.snapshot

    @property
    def selection(self) -> Selection:
        return Selection(self.key, self.listing.owners.take(self.manifest.positions) >= self.stored_count)

    def rows_of(self, providers: Collection[SkillProvider]) -> NDArray[np.bool_]:
        """For each row, whether it is from one of `providers`."""
        is_wanted = np.array([provider in providers for provider in self.providers], np.bool_)
        return is_wanted.take(self.listing.owners.take(self.manifest.positions))

    def location(self, row: int) -> str:
        return self.listing.locations[self.manifest.positions.item(row)]

    def is_current(self, row: int) -> bool:
        """Whether the skill is still as it was indexed. If its provider is known to be failing, it is."""
        position = self.manifest.positions.item(row)
        owner = self.listing.owners.item(position)
        provider = self.providers[owner]
        location = self.listing.locations[position]
        stat_key = getattr(provider, "stat_key", None)  # see FileProvider; `isinstance` would cost more than the stat
        try:
            if stat_key and stat_key(location) == self.listing.stat_keys[position] != "":
                return True
            content_hash = self.snapshot.content_hashes[row]
            reading = provider.read(location, content_hash)
        except SkillFileError:
            return False
        except Exception:
            return owner in self.failures
        return reading is None or reading.content_hash == content_hash


class IndexCache:
    """Opens an index, and updates it first if its providers hold anything else. For one thread at a time."""

    def __init__(self, providers: Sequence[SkillProvider], cache_dir: Path, progress: Progress) -> None:
        self._stored = list(takewhile(lambda provider: type(provider).__module__ in STORED_PROVIDERS, providers))
        self._guarded: list[GuardedProvider] = []
        self.providers = list(self._stored)
        for provider in providers[len(self._stored) :]:
            self.add_provider(provider)
        self._progress = progress
        self.folder = cache_dir / "indexes" / _index_key(self._stored)
        self._manifest: Manifest | None = None
        self._private: Manifest | None = None  # with the skills of the guarded providers

    def add_provider(self, provider: SkillProvider) -> None:
        if all(known is not provider for known in self.providers):
            self.providers = [*self.providers, provider]
            self._guarded.append(GuardedProvider(provider))

    def load(self, suspects: Collection[str] = ()) -> LoadResult:
        """The index as the providers have it now. The locations in `suspects` are read whatever their stat keys."""
        started = time.monotonic()
        providers: list[SkillProvider] = [*self._stored, *self._guarded]
        scans = [provider.scan() for provider in providers]
        listing = Listing(providers, scans)
        scan_seconds = time.monotonic() - started
        count = len(self._stored)
        if any(scan.stat_keys for scan in scans[count:]):
            parsed = 0
            if self._private is None:  # it starts from the stored index, so that the folders are not parsed again
                self._private, parsed = self._load_stored(Listing(self._stored, scans[:count]), ())
            if suspects or not self._private.describes(listing):
                self._private, added = self._run_update(None, listing, self._private, suspects)
                parsed += added
            manifest = self._private
        else:
            self._private = None
            manifest, parsed = self._load_stored(listing, suspects)
        with suppress(OSError):
            os.utime(self.folder)  # so that it is not evicted
        failures = {number: guarded.error for number, guarded in enumerate(self._guarded, count) if guarded.error}
        problems = [*(notice for scan in scans for notice in scan.problems), *manifest.problems]
        warnings = [*(notice for scan in scans for notice in scan.warnings), *manifest.warnings]
        return LoadResult(
            self.folder.name,
            self.providers,
            count,
            failures,
            listing,
            manifest,
            problems,
            warnings,
            parsed,
            scan_seconds,
        )

    def _load_stored(self, listing: Listing, suspects: Collection[str]) -> tuple[Manifest, int]:
        """The stored index, and how many skills were parsed for it."""
        previous = self._open()
        if previous and previous.describes(listing) and not suspects:
            return previous, 0
        with cache_lock(self.folder / "writer.lock"):
            previous = self._open()  # another writer may have done the work meanwhile
            if previous and previous.describes(listing) and not suspects:
                return previous, 0
            self._manifest, parsed = self._run_update(self.folder, listing, previous, suspects)
        if previous is None:
            evict_unused(self.folder.parent)
        return self._manifest, parsed

    def _open(self) -> Manifest | None:
        known = self._manifest
        # One that could not be written is newer than the disk's. One that was evicted can still be read.
        if known is None or (known.file.stat_key and (self.folder / MANIFEST).is_dir()):
            self._manifest = open_manifest(self.folder, known)
        return self._manifest

    def _run_update(
        self, folder: Path | None, listing: Listing, previous: Manifest | None, suspects: Collection[str]
    ) -> tuple[Manifest, int]:
        from skillsearch.index.update import IndexUpdate  # a process that only reads needs none of this

        wanted = set(suspects)  # several providers may have a location
        positions = [at for at, location in enumerate(listing.locations) if location in wanted] if wanted else []
        with suppress(LostFileError):  # the cache was deleted meanwhile, so start again without relying on it
            update = IndexUpdate(folder, listing, previous, self._progress)
            return update.run(positions), update.parsed
        update = IndexUpdate(folder, listing, previous, self._progress, spill=False)
        return update.run(positions), update.parsed


def _index_key(providers: Sequence[Any]) -> str:
    """With the format's version, so that two releases that share a cache do not rebuild each other's index."""
    return xxh3_128_hexdigest(json.dumps([FORMAT_VERSION, *(provider.key for provider in providers)]).encode())
