"""Brings an index up to date: reads what changed, writes one new segment, and then the manifest that names it.

An index is a base segment and a small delta segment. An edit rewrites only the delta, and leaves the skill's old copy
in the base with no row. When enough has changed, the two are merged into a new base. Whatever the history, rows and
term statistics are those of a clean build.
"""

import os
import shutil
from bisect import bisect_left
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import Array, ArrayFile, LostFileError, UnmappedFile, arrays_in_memory, publish_or_keep
from skillsearch.index.builder import MergeSource, build_run, merge
from skillsearch.index.manifest import MANIFEST, SEGMENTS, Entry, Manifest
from skillsearch.index.parsing import ParsedRun, SkillReader, Task
from skillsearch.index.providers import UNKNOWN, GuardedProvider, Inventory, hash_texts
from skillsearch.index.segment import FORMAT_VERSION, Segment
from skillsearch.index.terms import TermCounter
from skillsearch.loading.discovery import settle_clashes
from skillsearch.ranking.postings import NO_CORRECTIONS, Corrections, Postings
from skillsearch.skill import Progress

# The delta, and the base's deleted skills, may each be this many and this share of the base.
MAX_DELTA_SKILLS = 500
MAX_DELTA_SHARE = 1 / 8


def update_index(
    folder: Path | None, inventory: Inventory, previous: Manifest | None, suspects: Collection[str], progress: Progress
) -> tuple[Manifest, int]:
    """The next manifest, and how many skills were parsed for it. The caller holds the folder's lock.

    With no folder, the new index is in memory. The locations in `suspects` are read whatever their stat keys.
    """
    previous = previous or _empty_manifest()
    if folder:
        if not previous.segments[0].name:
            _remove_segments(folder, keep=())  # what killed builds left
        scratch = folder / SEGMENTS / os.urandom(8).hex()
        try:
            with suppress(LostFileError):  # the cache was deleted meanwhile, so start again with all runs in memory
                return IndexUpdate(folder, SkillReader(scratch), inventory, previous, progress).run(suspects)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return IndexUpdate(folder, SkillReader(None), inventory, previous, progress).run(suspects)


class IndexUpdate:
    """One update. Its arrays are by position in `inventory`. What the disk refuses stays in memory."""

    def __init__(
        self, folder: Path | None, reader: SkillReader, inventory: Inventory, previous: Manifest, progress: Progress
    ) -> None:
        self._folder = folder
        self._reader = reader
        self._inventory = inventory
        self._previous = previous
        self._progress = progress
        self._parsed = 0

        # Slots run on from the old segments through the new runs.
        self._files: list[tuple[ArrayFile | UnmappedFile, int]] = [(each.file, each.size) for each in previous.segments]
        self._old_slots = sum(segment.size for segment in previous.segments)
        self._slot_count = self._old_slots
        self._old_rows = _invert(previous.snapshot.slots, self._old_slots)  # by slot

        old = previous.file.arrays
        self._location_ids = hash_texts(inventory.locations) + inventory.owners.astype(np.uint64)
        before = _find(self._location_ids, old["location_ids"])  # each location's previous position, or -1
        self._stat_ids = inventory.stat_ids.copy()
        self._is_changed = (self._stat_ids == UNKNOWN) | (self._stat_ids != _take(old["stat_ids"], before, UNKNOWN))
        self._name_ids = _take(old["name_ids"], before, UNKNOWN)
        self._slots = _take(old["slots"], before, -1)
        now = _invert(before, len(old["slots"]))
        self._entries = {now.item(at): entry for at, entry in previous.entries.items() if now[at] >= 0}

    def run(self, suspects: Collection[str]) -> tuple[Manifest, int]:
        positions = set(np.flatnonzero(self._is_changed).tolist())
        if suspects:
            wanted = set(suspects)  # several providers may have a location
            positions.update(at for at, location in enumerate(self._inventory.locations) if location in wanted)
        self._read([Task(at, self._inventory.locations[at], self._content_hash(at)) for at in sorted(positions)])
        return self._publish(self._settle_clashes()), self._parsed

    def _content_hash(self, position: int) -> str | None:
        """What it was when the location was last read."""
        if position in self._entries:
            return self._entries[position].content_hash
        slot = self._slots.item(position)
        return self._previous.snapshot.content_hashes[self._old_rows[slot]] if slot >= 0 else None

    def _read(self, tasks: list[Task]) -> None:
        total = len(self._slots)
        left = len(tasks)
        for owner, provider in enumerate(self._inventory.providers):
            own = [task for task in tasks if self._inventory.owners[task.position] == owner]
            for run in self._reader.read(provider, own, partial(self._report, total - left)):
                self._add(run)
            unread = provider.unread if isinstance(provider, GuardedProvider) else ()
            for position in [task.position for task in own if task.location in unread]:
                self._stat_ids[position] = UNKNOWN  # the next update reads it; until then an indexed skill stays
                if self._slots[position] < 0:
                    self._name_ids[position] = UNKNOWN
                    self._entries.pop(position, None)
            left -= len(own)
        if tasks:
            self._report(total, 0)

    def _report(self, done_before: int, done: int) -> None:
        self._progress("read", done_before + done, len(self._slots))

    def _add(self, run: ParsedRun) -> None:
        name_ids = hash_texts(entry.name for _, entry in run.entries)
        for (position, entry), name_id in zip(run.entries, name_ids, strict=True):
            self._entries[position] = entry
            self._slots[position] = -1
            if entry.content_hash is None:
                self._name_ids[position] = UNKNOWN
            else:
                self._name_ids[position] = name_id
                self._parsed += 1
            if entry.is_transient:
                self._stat_ids[position] = UNKNOWN  # so that it is read again
        if run.file and run.indexed:
            self._slots[run.indexed] = np.arange(len(run.indexed)) + self._slot_count
            self._slot_count += len(run.indexed)
            self._files.append((run.file, len(run.indexed)))

    def _settle_clashes(self) -> list[int]:
        """Leave a slot to exactly the first skill of each name. Returns the positions that clash."""
        while True:
            clashing, wins = _find_clashes(self._name_ids)
            unread = np.flatnonzero(wins & (self._slots < 0)).tolist()  # shadowed until now
            if not unread:
                break
            self._name_ids[unread] = UNKNOWN  # it stays so if the provider gives nothing
            self._read([Task(at, self._inventory.locations[at], None) for at in unread])
        for at in clashing:
            if at not in self._entries:
                skill = self._previous.snapshot.skill(self._old_rows[self._slots[at]])
                self._entries[at] = Entry(self._content_hash(at), skill.name, skill.digest, [])
        self._slots[~wins] = -1
        return clashing

    def _publish(self, clashing: list[int]) -> Manifest:
        """Put the new skills' rows in order of name among the old ones, then write the segments and the manifest."""
        previous = self._previous
        old_slots = previous.snapshot.slots
        positions = _invert(self._slots, self._slot_count)  # by slot
        live = positions >= 0
        removed = old_slots[~live[old_slots]]
        new_slots = (np.flatnonzero(live[self._old_slots :]) + self._old_slots).tolist()
        slot_of = {self._entries[positions.item(slot)].name: slot for slot in new_slots}
        names = sorted(slot_of)
        added = np.array([slot_of[name] for name in names], np.intp)
        places = [bisect_left(previous.snapshot.names, name) for name in names]
        row_slots = np.insert(old_slots, places, added)
        rows = positions[row_slots[live[row_slots]]].astype(np.int32)

        segments = previous.segments
        corrections = previous.corrections
        slots = self._slots
        has_changed = bool(len(removed) or len(added)) or not previous.segments[0].name
        if has_changed:
            segments, renumbered = self._write_segments(live)
            slots = _take(renumbered, self._slots, -1)
            corrections = NO_CORRECTIONS
            if segments[0] is previous.segments[0]:
                before = previous.snapshot.lexicon.postings
                postings = Postings([segment.file for segment in segments], slots[rows], NO_CORRECTIONS)
                corrections = postings.corrections_after(before, removed.tolist(), renumbered[added].tolist())
        arrays = _manifest_arrays(self._stat_ids, self._location_ids, self._name_ids, slots, rows, corrections)
        meta = self._manifest_meta(segments, clashing)
        if not has_changed and arrays_in_memory(FORMAT_VERSION, arrays, meta).checksum == previous.file.checksum:
            return previous
        if self._folder and all(map(self._has, segments)):
            # New stat keys alone, as after a copy into an image, are no reason to warn of a read-only cache.
            file = publish_or_keep(self._folder / MANIFEST, FORMAT_VERSION, arrays, meta, quiet=not has_changed)
            if file.stat_key:
                _remove_segments(self._folder, keep=meta["segments"])
        else:
            file = arrays_in_memory(FORMAT_VERSION, arrays, meta)
        return Manifest(file, segments, previous, self._inventory.origins())

    def _manifest_meta(self, segments: list[Segment], clashing: list[int]) -> dict[str, Any]:
        entries = self._entries
        rivals = ((self._inventory.locations[at], entries[at].name, entries[at].digest) for at in clashing)
        _, shadowed = settle_clashes(rivals)
        with_notices = [at for at, entry in entries.items() if entry.notices]
        return {
            "segments": [segment.name for segment in segments],
            "entries": [(at, entries[at]) for at in sorted({*clashing, *with_notices})],
            "shadowed": [(str(path), message, line) for path, message, line in shadowed],
        }

    def _write_segments(self, live: NDArray[np.bool_]) -> tuple[list[Segment], NDArray[np.int32]]:
        """The next segments, and for each slot so far its slot in them."""
        base = self._previous.segments[0]
        changes = max(np.count_nonzero(~live[: base.size]), np.count_nonzero(live[base.size :]))
        keeps_base = self._has(base) and changes <= min(MAX_DELTA_SKILLS, base.size * MAX_DELTA_SHARE)
        sources = []
        start = 0
        for file, size in self._files:
            is_run = start >= self._old_slots  # a run numbers its skills from zero
            sources.append(MergeSource(file, 0 if is_run else start, live[start : start + size]))
            start += size
        segments = [base] if keeps_base else []
        first_slot = base.size if keeps_base else 0
        if not keeps_base or live[first_slot:].any():
            arrays = merge(sources[len(segments) :], first_slot)
            name = os.urandom(8).hex()
            if self._folder:
                file = publish_or_keep(self._folder / SEGMENTS / name, FORMAT_VERSION, arrays, {})
            else:
                file = arrays_in_memory(FORMAT_VERSION, arrays, {})
            segments.append(Segment(name, file))
        renumbered = np.concatenate([np.arange(first_slot), first_slot + live[first_slot:].cumsum() - 1])
        return segments, renumbered.astype(np.int32)

    def _has(self, segment: Segment) -> bool:
        """Whether the segment is where this index is kept, so that a manifest can name it."""
        if self._folder is None:
            return bool(segment.name)
        return bool(segment.file.stat_key) and (self._folder / SEGMENTS / segment.name).is_dir()


def _remove_segments(folder: Path, keep: Collection[str]) -> None:
    with suppress(OSError):
        for path in (folder / SEGMENTS).iterdir():
            if path.name not in keep:
                shutil.rmtree(path, ignore_errors=True)


def _manifest_arrays(
    stat_ids: Array, location_ids: Array, name_ids: Array, slots: Array, positions: Array, corrections: Corrections
) -> dict[str, Array]:
    return {
        "stat_ids": stat_ids,
        "location_ids": location_ids,
        "name_ids": name_ids,
        "slots": slots,
        "positions": positions,
        "corrected_terms": corrections.terms,
        "corrected_statistics": corrections.statistics,
    }


def _empty_manifest() -> Manifest:
    """What a first build starts from. Its segment has no name."""
    run = arrays_in_memory(FORMAT_VERSION, build_run([], TermCounter()), {})
    segment = arrays_in_memory(FORMAT_VERSION, merge([MergeSource(run, 0, np.empty(0, np.bool_))], 0), {})
    ids = np.empty(0, np.uint64)
    slots = np.empty(0, np.int32)
    arrays = _manifest_arrays(ids, ids, ids, slots, slots, NO_CORRECTIONS)
    return Manifest(arrays_in_memory(FORMAT_VERSION, arrays, {"entries": []}), [Segment("", segment)], None)


def _find_clashes(name_ids: Array) -> tuple[list[int], NDArray[np.bool_]]:
    """The positions that share a name, and for each position whether it is the first with its name."""
    wins = name_ids != UNKNOWN
    ordered = np.sort(name_ids[wins])
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    clashing = np.flatnonzero(np.isin(name_ids, repeated))
    _, firsts = np.unique(name_ids[clashing], return_index=True)
    wins[clashing] = False
    wins[clashing[firsts]] = True
    return clashing.tolist(), wins


def _find(wanted: NDArray[np.uint64], known: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Where each wanted hash is among the known ones, or -1."""
    if not len(known):
        return np.full(len(wanted), -1, np.intp)
    order = known.argsort()
    places = order.take(known[order].searchsorted(wanted), mode="clip")
    return np.where(known[places] == wanted, places, -1)


def _take(values: Array, places: Array, default: int) -> Array:
    """`values[places]`, with `default` for -1."""
    return np.append(values, values.dtype.type(default))[places]


def _invert(places: Array, size: int) -> NDArray[np.intp]:
    """For each number below `size`, where it is in `places`, or -1."""
    inverse = np.full(size + 1, -1, np.intp)
    inverse[places] = np.arange(len(places))
    return inverse[:size]
