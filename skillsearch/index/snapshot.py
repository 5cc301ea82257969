"""The skills of an index at one moment. A row is a skill's position in order of name."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import Array
from skillsearch.index.segment import Segment, read_passages
from skillsearch.ranking.lexical import LexicalIndex
from skillsearch.ranking.postings import Corrections, Postings
from skillsearch.skill import Skill


class _Locator:
    """Finds the segment that stores a row, and the row's slot within it."""

    def __init__(self, segments: Sequence[Segment], slots: NDArray[np.int32]) -> None:
        self._base, self._delta, self._base_size, self.slots = segments[0], segments[-1], segments[0].size, slots.data

    def locate(self, row: int) -> tuple[Segment, int]:
        slot = self.slots[row]
        return (self._base, slot) if slot < self._base_size else (self._delta, slot - self._base_size)


class TextColumn:
    """One text for each row."""

    def __init__(self, locator: _Locator, name: str) -> None:
        self._locator, self._name = locator, name

    def __len__(self) -> int:
        return len(self._locator.slots)

    def __getitem__(self, row: int) -> str:
        segment, slot = self._locator.locate(row)
        return segment.text(slot, self._name)


class Snapshot:
    """The skills at `slots` of a base segment and perhaps a delta segment, whose slots follow the base's."""

    def __init__(self, segments: Sequence[Segment], slots: NDArray[np.int32], corrections: Corrections) -> None:
        self.segments, self.slots = segments, slots
        locator = _Locator(segments, slots)
        self._locate = locator.locate
        self.names, self.content_hashes = TextColumn(locator, "name"), TextColumn(locator, "content_hash")
        body_bytes = np.concatenate([np.diff(segment.file.arrays["body_offsets"]) for segment in segments])
        self.lexicon = LexicalIndex(
            Postings([segment.file for segment in segments], slots, corrections),
            self.names.__getitem__,
            TextColumn(locator, "description").__getitem__,
            self.column("name_ids"),
            self.column("name_terms"),
            body_bytes.astype(np.uint32).take(slots),
            self.column("description_lengths"),
        )
        self.restricted: NDArray[np.bool_] = self.column("restricted")  # hidden, or one session's
        self.reserved: NDArray[np.bool_] = np.zeros(len(slots), np.bool_)  # from one of `LiveIndex.reserved`
        self.fork: NDArray[np.bool_] = self.column("fork")

    def __len__(self) -> int:
        return len(self.slots)

    def column(self, name: str) -> Array:
        """A fixed column of the segments, by row."""
        values: Array = np.concatenate([segment.file.arrays[name] for segment in self.segments]).take(self.slots)
        return values

    @cached_property
    def vector_keys(self) -> NDArray[np.bytes_]:
        return self.column("vector_keys")

    def row(self, name: str) -> int | None:
        row = bisect_left(self.names, name)
        return row if row < len(self) and self.names[row] == name else None

    def card(self, row: int) -> tuple[str, list[str], str | None]:
        """The description, keywords and path: all that a search result or a listing needs."""
        segment, slot = self._locate(row)
        return segment.card(slot)

    def skill(self, row: int) -> Skill:
        segment, slot = self._locate(row)
        return segment.skill(slot)

    def read_skill(self, row: int) -> Skill:
        """As `skill`, but not kept for the next call."""
        segment, slot = self._locate(row)
        return segment.read_skill(slot)

    def passage(self, row: int, number: int) -> str:
        segment, slot = self._locate(row)
        return read_passages(segment.file, slot, number, number + 1)


class SkillMap(Mapping[str, Skill]):
    """Name to skill, over the rows of a snapshot that are set in `visible` (None: all)."""

    def __init__(self, snapshot: Snapshot, visible: NDArray[np.bool_] | None = None) -> None:
        self.snapshot, self.visible = snapshot, visible

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        return np.arange(len(self.snapshot)) if self.visible is None else np.flatnonzero(self.visible)

    @cached_property
    def names(self) -> list[str]:
        return [self.snapshot.names[row] for row in self.rows.tolist()]

    def row(self, name: str) -> int | None:
        row = self.snapshot.row(name) if isinstance(name, str) else None
        return row if row is not None and (self.visible is None or self.visible[row]) else None

    def __getitem__(self, name: str) -> Skill:
        if (row := self.row(name)) is None:
            raise KeyError(name)
        return self.snapshot.skill(row)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.snapshot if self.visible is None else self.rows)

    def __repr__(self) -> str:
        return f"<{len(self)} skills>"
