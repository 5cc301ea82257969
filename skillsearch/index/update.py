"""Brings an index up to date: reads what changed, writes one new segment, and then the manifest that names it.

An index is a base segment and a small delta segment. An edit rewrites only the delta, and leaves the skill's old copy
in the base with no row. When enough has changed, the two are merged into a new base. Whatever the history, rows and
term statistics are those of a clean build.
"""

import os
import shutil
from bisect import bisect_left
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import Array, ArrayFile, Pieces, UnmappedFile, arrays_in_memory, publish_or_keep
from skillsearch.index.builder import MergeSource, build_run, merge
from skillsearch.index.guard import GuardedProvider
from skillsearch.index.manifest import MANIFEST, SEGMENTS, UNKNOWN, Entry, Listing, Manifest, StoredNotice, hash_texts
from skillsearch.index.parsing import Run, SkillReader, Task
from skillsearch.index.segment import FORMAT_VERSION, Segment
from skillsearch.index.terms import TermCounter
from skillsearch.loading.discovery import settle_clashes
from skillsearch.ranking.postings import NO_CORRECTIONS, Corrections, Postings
from skillsearch.skill import Progress

# The delta, and the base's deleted skills, may each be this many and this share of the base.
MAX_DELTA_SKILLS, MAX_DELTA_SHARE = 500, 1 / 8

Positions = NDArray[np.intp]


class IndexUpdate:
    """One update of the index in `folder`, by the holder of its lock. Arrays are by position in `listing`.

    With no folder, the new index is in memory. Unless it may `spill`, so is all that is read on the way.
    """

    def __init__(
        self, folder: Path | None, listing: Listing, previous: Manifest | None, progress: Progress, spill: bool = True
    ) -> None:
        self._folder, self._listing, self._progress = folder, listing, progress
        self._previous = previous or _empty_manifest()
        self._scratch = folder / SEGMENTS / _new_name() if folder and spill else None
        self._reader = SkillReader(self._scratch)
        # Slots run on from the old segments through the new runs.
        self._files: list[tuple[ArrayFile | UnmappedFile, int]] = [(s.file, s.size) for s in self._previous.segments]
        self._old_slots = self._slot_count = sum(size for _, size in self._files)
        self.parsed = 0

        # `before` is each location's position in the previous manifest, or -1. Most are found by their stat key, so
        # only the locations of the others are hashed.
        old = self._previous.file.arrays
        self._stat_ids = listing.stat_ids.copy()
        before = _find(self._stat_ids, old["stat_ids"])
        self._changed = changed = np.flatnonzero(before < 0)
        self._location_ids = _take(old["location_ids"], before, UNKNOWN)
        self._location_ids[changed] = hash_texts(listing.locations[at] for at in changed.tolist())
        self._location_ids[changed] += listing.owners[changed].astype(np.uint64)
        unmatched = np.flatnonzero(_invert(before, len(old["slots"])) < 0)
        before[changed] = _take(unmatched, _find(self._location_ids[changed], old["location_ids"][unmatched]), -1)

        self._name_ids, self._slots = _take(old["name_ids"], before, UNKNOWN), _take(old["slots"], before, -1)
        now = _invert(before, len(old["slots"]))
        self._entries = {now.item(at): entry for at, entry in self._previous.entries.items() if now[at] >= 0}
        self._old_rows = _invert(self._previous.snapshot.slots, self._old_slots)  # by slot

    def run(self, suspects: Collection[int] = ()) -> Manifest:
        """Update the index. The positions in `suspects` are read even if their stat keys are unchanged."""
        if not self._previous.segments[0].name:
            self._remove_segments(keep=())  # what killed builds left
        try:
            self._read([self._task(at) for at in sorted({*self._changed.tolist(), *suspects})])
            return self._publish(*self._settle_clashes())
        finally:
            if self._scratch:
                shutil.rmtree(self._scratch, ignore_errors=True)

    def _task(self, position: int) -> Task:
        entry, slot = self._entries.get(position), self._slots.item(position)
        known = self._previous.snapshot.content_hashes[self._old_rows[slot]] if slot >= 0 else None
        return Task(position, self._listing.locations[position], entry.content_hash if entry else known)

    def _read(self, tasks: list[Task]) -> None:
        total, left = len(self._slots), len(tasks)
        for owner, provider in enumerate(self._listing.providers):
            own = [task for task in tasks if self._listing.owners[task.position] == owner]
            for run in self._reader.read(provider, own, partial(self._report, total - left)):
                self._add(run)
            if isinstance(provider, GuardedProvider):
                self._postpone([task.position for task in own if task.location in provider.unread])
            left -= len(own)
        if tasks:
            self._report(total, 0)

    def _postpone(self, positions: list[int]) -> None:
        """Keep the indexed skills at these positions as they are, and have the next update read them all."""
        for position in positions:
            self._stat_ids[position] = UNKNOWN
            if self._slots[position] < 0:
                self._name_ids[position] = UNKNOWN
                self._entries.pop(position, None)

    def _report(self, done_before: int, done: int) -> None:
        self._progress("read", done_before + done, len(self._slots))

    def _add(self, run: Run) -> None:
        name_ids = hash_texts(entry.name for _, entry in run.entries)
        for (position, entry), name_id in zip(run.entries, name_ids, strict=True):
            is_usable = entry.content_hash is not None
            self._entries[position], self._slots[position] = entry, -1
            self._name_ids[position] = name_id if is_usable else UNKNOWN
            self.parsed += is_usable
            if entry.is_transient:
                self._stat_ids[position] = UNKNOWN  # so that it is read again
        if run.file and run.indexed:
            self._slots[run.indexed] = np.arange(len(run.indexed)) + self._slot_count
            self._slot_count += len(run.indexed)
            self._files.append((run.file, len(run.indexed)))

    def _settle_clashes(self) -> tuple[list[int], list[StoredNotice]]:
        """Leave a slot to exactly the first skill of each name. Returns the positions that clash, and the warnings."""
        while True:
            ordered = np.sort(self._name_ids)
            repeated = np.unique(ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != UNKNOWN)])
            clashing = np.flatnonzero(np.isin(self._name_ids, repeated))
            wins = self._name_ids != UNKNOWN
            wins[clashing] = False
            wins[clashing[np.unique(self._name_ids[clashing], return_index=True)[1]]] = True
            unread = np.flatnonzero(wins & (self._slots < 0)).tolist()  # shadowed until now
            if not unread:
                break
            self._name_ids[unread] = UNKNOWN  # it stays so if the provider gives nothing
            self._read([Task(at, self._listing.locations[at], None) for at in unread])
        for at in clashing.tolist():
            if at not in self._entries:
                skill = self._previous.snapshot.skill(self._old_rows[self._slots[at]])
                self._entries[at] = Entry(self._task(at).unless, skill.name, skill.digest, [])
        self._slots[~wins] = -1
        locations, entries = self._listing.locations, self._entries
        _, shadowed = settle_clashes((locations[at], entries[at].name, entries[at].digest) for at in clashing.tolist())
        return clashing.tolist(), [(str(path), message, line) for path, message, line in shadowed]

    def _publish(self, clashing: list[int], shadowed: list[StoredNotice]) -> Manifest:
        """Put the new skills' rows in order of name among the old ones, then write the segments and the manifest."""
        previous = self._previous
        positions = _invert(self._slots, self._slot_count)  # by slot
        live = positions >= 0
        removed, added = previous.snapshot.slots[~live[previous.snapshot.slots]], self._added_in_order(positions)
        places = [bisect_left(previous.snapshot.names, self._entries[at].name) for at in positions[added].tolist()]
        row_slots = np.insert(previous.snapshot.slots, places, added)
        rows = positions[row_slots[live[row_slots]]].astype(np.int32)

        segments, corrections, slots = previous.segments, previous.corrections, self._slots
        has_changed = bool(len(removed) or len(added)) or not previous.segments[0].name
        if has_changed:
            segments, renumbered = self._write_segments(live)
            slots = _take(renumbered, self._slots, -1)
            corrections = self._correct(segments, slots[rows], removed, renumbered[added])
        arrays = _manifest_arrays(self._stat_ids, self._location_ids, self._name_ids, slots, rows, corrections)
        kept = {*clashing, *(at for at, entry in self._entries.items() if entry.notices)}
        entries = [(at, self._entries[at]) for at in sorted(kept)]
        names = [segment.name for segment in segments]
        meta = {"segments": names, "entries": entries, "shadowed": shadowed}
        if not has_changed and arrays_in_memory(FORMAT_VERSION, arrays, meta).checksum == previous.file.checksum:
            return previous
        if self._folder and all(map(self._is_on_disk, segments)):
            # New stat keys alone, as after a copy into an image, are no reason to warn of a read-only cache.
            file = publish_or_keep(self._folder / MANIFEST, FORMAT_VERSION, arrays, meta, quiet=not has_changed)
        else:
            file = arrays_in_memory(FORMAT_VERSION, arrays, meta)
        if file.stat_key:
            self._remove_segments(keep=names)
        return Manifest(file, segments, previous)

    def _remove_segments(self, keep: Collection[str]) -> None:
        if self._folder:
            with suppress(OSError):
                for path in (self._folder / SEGMENTS).iterdir():
                    if path.name not in keep:
                        shutil.rmtree(path, ignore_errors=True)

    def _added_in_order(self, positions: Positions) -> Positions:
        """The live slots of the new runs, in order of name."""
        added = (np.flatnonzero(positions[self._old_slots :] >= 0) + self._old_slots).tolist()
        return np.array(sorted(added, key=lambda slot: self._entries[positions.item(slot)].name), np.intp)

    def _write_segments(self, live: NDArray[np.bool_]) -> tuple[list[Segment], NDArray[np.int32]]:
        """The next segments, and for each slot so far its slot in them."""
        base = self._previous.segments[0]
        changes = max(np.count_nonzero(~live[: base.size]), np.count_nonzero(live[base.size :]))
        is_usable = self._is_on_disk(base) if self._folder else bool(base.name)
        keeps_base = is_usable and changes <= min(MAX_DELTA_SKILLS, base.size * MAX_DELTA_SHARE)
        sources, start = [], 0
        for file, size in self._files:
            sources.append(MergeSource(file, start if start < self._old_slots else 0, live[start : start + size]))
            start += size
        segments, first_slot = ([base], base.size) if keeps_base else ([], 0)
        if not keeps_base or live[first_slot:].any():
            segments.append(self._new_segment(merge(sources[len(segments) :], first_slot)))
        renumbered = np.concatenate([np.arange(first_slot), first_slot + live[first_slot:].cumsum() - 1])
        return segments, renumbered.astype(np.int32)

    def _new_segment(self, arrays: Mapping[str, Pieces]) -> Segment:
        name = _new_name()
        if self._folder is None:
            return Segment(name, arrays_in_memory(FORMAT_VERSION, arrays, {}))
        return Segment(name, publish_or_keep(self._folder / SEGMENTS / name, FORMAT_VERSION, arrays, {}))

    def _correct(self, segments: list[Segment], row_slots: Array, removed: Array, added: Array) -> Corrections:
        if segments[0] is not self._previous.segments[0]:
            return NO_CORRECTIONS
        postings = Postings([segment.file for segment in segments], row_slots, NO_CORRECTIONS)
        return postings.corrections_after(self._previous.snapshot.lexicon.postings, removed.tolist(), added.tolist())

    def _is_on_disk(self, segment: Segment) -> bool:
        return bool(self._folder and segment.file.stat_key and (self._folder / SEGMENTS / segment.name).is_dir())


def _new_name() -> str:
    return os.urandom(8).hex()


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
    ids, slots = np.empty(0, np.uint64), np.empty(0, np.int32)
    arrays = _manifest_arrays(ids, ids, ids, slots, slots, NO_CORRECTIONS)
    return Manifest(arrays_in_memory(FORMAT_VERSION, arrays, {"entries": []}), [Segment("", segment)], None)


def _find(wanted: NDArray[np.uint64], known: NDArray[np.uint64]) -> Positions:
    """Where each wanted hash is among the known ones, or -1."""
    places = np.full(len(wanted), -1, np.intp)
    if size := min(len(wanted), len(known)):
        # After one edit, nearly all are as far from the start or from the end as they were, and need no search.
        guesses = np.arange(len(wanted)) + len(known) - len(wanted)
        np.copyto(guesses[:size], np.arange(size), where=wanted[:size] == known[:size])
        places = np.where(known.take(guesses, mode="clip") == wanted, guesses.clip(0), -1)
        asked, left = np.flatnonzero(places < 0), np.flatnonzero(_invert(places, len(known)) < 0)
        if len(left):
            left = left[known[left].argsort()]
            places[asked] = left[known[left[:-1]].searchsorted(wanted[asked])]
        places[(known[places] != wanted) | (wanted == UNKNOWN)] = -1
    return places


def _take(values: Array, places: Array, default: int) -> Array:
    """`values[places]`, with `default` for -1."""
    return np.append(values, values.dtype.type(default))[places]


def _invert(places: Array, size: int) -> Positions:
    """For each number below `size`, where it is in `places`, or -1."""
    inverse = np.full(size + 1, -1, np.intp)
    inverse[places] = np.arange(len(places))
    return inverse[:size]
