"""The index of some providers in the cache folder. One writer holds a lock; readers take none.

The skills of a program's providers are added to that index in memory, and are never stored.
"""

import json
import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from skillsearch._util.files import cache_lock, evict_unused
from skillsearch.errors import SkillFileError
from skillsearch.index.manifest import MANIFEST, Manifest, open_manifest
from skillsearch.index.providers import GuardedProvider, Inventory, may_be_stored, unguarded
from skillsearch.index.segment import FORMAT_VERSION
from skillsearch.index.snapshot import Origin, Snapshot
from skillsearch.skill import Notice, Progress, SkillProvider


class LoadResult(NamedTuple):
    """An index as one load left it."""

    inventory: Inventory
    manifest: Manifest
    failures: Mapping[int, Exception]  # by the provider's number
    parsed: int
    scan_seconds: float

    @property
    def snapshot(self) -> Snapshot:
        return self.manifest.snapshot

    @property
    def problems(self) -> list[Notice]:
        return self.inventory.problems + self.manifest.problems

    @property
    def warnings(self) -> list[Notice]:
        return self.inventory.warnings + self.manifest.warnings

    def location(self, row: int) -> str:
        return self.inventory.locations[self.manifest.positions.item(row)]

    def is_current(self, row: int) -> bool:
        """Whether the skill is still as it was indexed. If its provider is known to be failing, it is."""
        position = self.manifest.positions.item(row)
        owner = self.inventory.owners.item(position)
        provider = unguarded(self.inventory.providers[owner])
        location = self.inventory.locations[position]
        stat_key = getattr(provider, "stat_key", None)  # see FileProvider; `isinstance` would cost more than the stat
        try:
            if stat_key and stat_key(location) == self.inventory.stat_keys[position] != "":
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
        self._stored = list(takewhile(may_be_stored, providers))
        self.providers = list(self._stored)  # the stored ones, then a `GuardedProvider` for each of the others
        for provider in providers[len(self._stored) :]:
            self.add_provider(provider, Origin.PRIVATE)
        self.cache_dir = cache_dir
        # With the format's version, so that two releases that share a cache do not rebuild each other's index.
        key = json.dumps([FORMAT_VERSION, *map(attrgetter("key"), self._stored)])
        self.folder = cache_dir / "indexes" / xxh3_128_hexdigest(key.encode())
        self.progress = progress
        self._manifest: Manifest | None = None
        self._private: Manifest | None = None  # with the skills of the guarded providers

    def add_provider(self, provider: SkillProvider, origin: Origin) -> None:
        if all(unguarded(known) is not provider for known in self.providers):
            self.providers = [*self.providers, GuardedProvider(provider, origin)]  # other threads read the old list

    def load(self, suspects: Collection[str] = ()) -> LoadResult:
        """The index as the providers have it now. The locations in `suspects` are read whatever their stat keys."""
        started = time.monotonic()
        providers = self.providers
        scans = [provider.scan() for provider in providers]
        inventory = Inventory(providers, scans)
        scan_seconds = time.monotonic() - started
        if any(scan.stat_keys for scan in scans[len(self._stored) :]):
            parsed = 0
            if self._private is None:  # it starts from the stored index, so that no folder is parsed again
                self._private, parsed = self._load_stored(Inventory(self._stored, scans[: len(self._stored)]), ())
            if suspects or not self._private.describes(inventory):
                self._private, added = self._run_update(None, inventory, self._private, suspects)
                parsed += added
            manifest = self._private
        else:
            self._private = None
            manifest, parsed = self._load_stored(inventory, suspects)
        with suppress(OSError):
            os.utime(self.folder)  # so that it is not evicted
        failures = {
            number: provider.error
            for number, provider in enumerate(providers)
            if isinstance(provider, GuardedProvider) and provider.error
        }
        return LoadResult(inventory, manifest, failures, parsed, scan_seconds)

    def _load_stored(self, inventory: Inventory, suspects: Collection[str]) -> tuple[Manifest, int]:
        """The stored index, and how many skills were parsed for it."""
        previous = self._open()
        if previous and previous.describes(inventory) and not suspects:
            return previous, 0
        with cache_lock(self.folder / "writer.lock"):
            previous = self._open()  # another writer may have done the work meanwhile
            if previous and previous.describes(inventory) and not suspects:
                return previous, 0
            self._manifest, parsed = self._run_update(self.folder, inventory, previous, suspects)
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
        self, folder: Path | None, inventory: Inventory, previous: Manifest | None, suspects: Collection[str]
    ) -> tuple[Manifest, int]:
        from skillsearch.index.update import update_index  # a process that only reads needs none of this

        return update_index(folder, inventory, previous, suspects, self.progress)
