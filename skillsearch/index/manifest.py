"""The manifest: which segments make up an index, and what is known of each location, so that only changes are read."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import Array, ArrayFile, open_arrays
from skillsearch.index.providers import Inventory
from skillsearch.index.segment import FORMAT_VERSION, Segment
from skillsearch.index.snapshot import Origin, Snapshot
from skillsearch.ranking.postings import Corrections
from skillsearch.skill import Notice

# The folders of an index.
MANIFEST = "manifest"
SEGMENTS = "segments"


class Entry(NamedTuple):
    """What reading a location gave."""

    content_hash: str | None  # None: it cannot be used, and `notices` says why
    name: str
    digest: str
    notices: Sequence[tuple[str, str, int]]  # each a `Notice`, JSON-ready
    is_transient: bool = False  # the fault may go with no change to the file


class Manifest:
    """A stored manifest with its segments.

    Its arrays, by position: `stat_ids`, `location_ids`, `name_ids` and `slots` (-1 if not in a segment). By row:
    `positions`. Its meta: the segments' names, and the entries that have notices, clash or are not in a segment.
    `origins` is by position too. It is never stored, since a stored manifest has skills of one origin.
    """

    def __init__(
        self, file: ArrayFile, segments: list[Segment], before: "Manifest | None", origins: Array | None = None
    ) -> None:
        self.file = file
        self.segments = segments
        self.positions: NDArray[np.int32] = file.arrays["positions"]
        self.corrections = Corrections(file.arrays["corrected_terms"], file.arrays["corrected_statistics"])
        slots = file.arrays["slots"].take(self.positions)
        if origins is None:
            origins = np.full(len(file.arrays["slots"]), Origin.STORED, np.uint8)
        if before and before.segments == segments and np.array_equal(before.snapshot.slots, slots):
            self.snapshot: Snapshot = before.snapshot
        else:
            self.snapshot = Snapshot(segments, slots, self.corrections, origins.take(self.positions))

    def describes(self, inventory: Inventory) -> bool:
        """Whether the stat keys alone show that nothing has changed."""
        return np.array_equal(self.file.arrays["stat_ids"], inventory.stat_ids) and bool(inventory.stat_ids.all())

    @cached_property
    def entries(self) -> Mapping[int, Entry]:
        return {position: Entry(*entry) for position, entry in self.file.meta["entries"]}

    @cached_property
    def problems(self) -> list[Notice]:
        unusable = [entry for entry in self.entries.values() if entry.content_hash is None]
        return [Notice(Path(path), message, line) for entry in unusable for path, message, line in entry.notices]

    @cached_property
    def warnings(self) -> list[Notice]:
        slots = self.file.arrays["slots"]
        own = [notice for at, entry in self.entries.items() if slots[at] >= 0 for notice in entry.notices]
        return [Notice(Path(path), message, line) for path, message, line in own + self.file.meta["shadowed"]]


def open_manifest(folder: Path, known: Manifest | None) -> Manifest | None:
    """The index in `folder`, reusing what it shares with `known`; None if any of it is missing or damaged."""
    file = known.file if known else None
    opened = {segment.name: segment for segment in known.segments} if known else {}
    failed = None
    # A writer removes old segments after it has published a new manifest, so a miss calls for another look.
    while True:
        file = open_arrays(folder / MANIFEST, FORMAT_VERSION, file)
        if file is None or file is failed:
            return None
        segments = [_open_segment(folder, name, opened.get(name)) for name in file.meta["segments"]]
        if known and file is known.file and segments == known.segments:
            return known
        if None not in segments:
            return Manifest(file, list(filter(None, segments)), known)
        failed = file


def _open_segment(folder: Path, name: str, known: Segment | None) -> Segment | None:
    file = open_arrays(folder / SEGMENTS / name, FORMAT_VERSION, known.file if known else None)
    if file is None:
        return None
    return known if known and file is known.file else Segment(name, file)
