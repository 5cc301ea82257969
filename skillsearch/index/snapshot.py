"""The skills of an index at one moment. A row is a skill's position in order of name."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from skillsearch._util.arrays import Array
from skillsearch.index.segment import CARD_SEPARATOR, Segment, read_passages
from skillsearch.ranking.conversation import TurnCache
from skillsearch.ranking.lexical import LexicalIndex
from skillsearch.ranking.passages import MAX_PASSAGES
from skillsearch.ranking.postings import Corrections, Postings
from skillsearch.skill import Skill


class Origin(IntEnum):
    """The kind of provider that a skill comes from."""

    STORED = 0  # in the index that services share
    PRIVATE = 1  # in one service's memory
    RESERVED = 2  # private, and shown only by an agent's views


class TextColumn:
    """One text for each row. It does not refer to its snapshot, so that an old one is freed at once."""

    def __init__(self, segments: Sequence[Segment], slots: NDArray[np.int32], name: str) -> None:
        self._segments = segments
        self._slots = slots.data
        self._name = name

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, row: int) -> str:
        segment, slot = _locate(self._segments, self._slots[row])
        return segment.text(slot, self._name)


class Snapshot:
    """The skills at `slots` of a base segment and perhaps a delta segment, whose slots follow the base's."""

    def __init__(
        self, segments: Sequence[Segment], slots: NDArray[np.int32], corrections: Corrections, origins: Array
    ) -> None:
        self.segments = segments
        self.slots = slots
        self.names = TextColumn(segments, slots, "name")
        self.content_hashes = TextColumn(segments, slots, "content_hash")
        body_bytes = np.concatenate([np.diff(segment.file.arrays["body_offsets"]) for segment in segments])
        self.lexicon = LexicalIndex(
            Postings([segment.file for segment in segments], slots, corrections),
            self.names.__getitem__,
            TextColumn(segments, slots, "description").__getitem__,
            self._column("name_ids"),
            partial(_rows_with_keyword, segments, slots),
            self._column("name_terms"),
            body_bytes.astype(np.uint32).take(slots),
            self._column("description_lengths"),
        )
        self.restricted: NDArray[np.bool_] = self._column("restricted")  # hidden, or one session's
        self.private: NDArray[np.bool_] = origins != Origin.STORED
        self.reserved: NDArray[np.bool_] = origins == Origin.RESERVED
        self.fork: NDArray[np.bool_] = self._column("fork")
        self.turns = TurnCache()

    def __len__(self) -> int:
        return len(self.slots)

    def _column(self, name: str) -> Array:
        """A fixed column of the segments, by row."""
        values: Array = np.concatenate([segment.file.arrays[name] for segment in self.segments]).take(self.slots)
        return values

    @cached_property
    def vector_keys(self) -> NDArray[np.bytes_]:
        return self._column("vector_keys")

    @cached_property
    def pinned(self) -> NDArray[np.bool_]:
        return self._column("pinned")

    @cached_property
    def text_ids(self) -> NDArray[np.uint64]:
        """A hash of each skill's name, description and body."""
        return self._column("text_ids")

    def without_copies(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """`rows`, with one for each file's content: that of the shortest name, since a plugin's has a prefix."""
        name_lengths = np.concatenate([np.diff(segment.file.arrays["name_offsets"]) for segment in self.segments])
        rows = rows[name_lengths[self.slots[rows]].argsort(kind="stable")]
        return rows[np.unique(self._column("digest_ids")[rows], return_index=True)[1]]

    @property
    def has_examples(self) -> bool:
        return any(len(segment.file.arrays["examples"]) for segment in self.segments)

    def examples(self) -> list[tuple[int, str]]:
        """Each request in the skills' own `examples`, after its row."""
        texts = TextColumn(self.segments, self.slots, "examples")
        return [(row, line) for row in range(len(self)) for line in texts[row].split("\n") if line]

    def row(self, name: str) -> int | None:
        row = bisect_left(self.names, name)
        return row if row < len(self) and self.names[row] == name else None

    def card(self, row: int) -> tuple[str, list[str], str | None]:
        """The description, keywords and path: all that a search result or a listing needs."""
        segment, slot = _locate(self.segments, self.slots.item(row))
        path, *keywords = segment.text(slot, "card").split(CARD_SEPARATOR)
        return segment.text(slot, "description"), keywords, path or None

    def skill(self, row: int) -> Skill:
        segment, slot = _locate(self.segments, self.slots.item(row))
        if slot not in segment.skills:
            segment.skills[slot] = self.read_skill(row)
        return segment.skills[slot]

    def read_skill(self, row: int) -> Skill:
        """As `skill`, but not kept for the next call."""
        segment, slot = _locate(self.segments, self.slots.item(row))
        description, keywords, path = self.card(row)
        details = json.loads(segment.text(slot, "details"))
        details["requires_tools"] = tuple(details["requires_tools"])
        body = partial(read_passages, segment.file, slot, 0, MAX_PASSAGES)
        file = Path(path) if path else None
        return Skill(self.names[row], description, body, tuple(keywords), file, **details)

    def passage(self, row: int, number: int) -> str:
        segment, slot = _locate(self.segments, self.slots.item(row))
        return read_passages(segment.file, slot, number, number + 1)


class SkillMap(Mapping[str, Skill]):
    """Name to skill, over the rows of a snapshot that are set in `visible`."""

    def __init__(self, snapshot: Snapshot, visible: NDArray[np.bool_]) -> None:
        self.snapshot = snapshot
        self.visible = None if visible.all() else visible  # a search of every row needs no mask

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        return np.arange(len(self.snapshot)) if self.visible is None else np.flatnonzero(self.visible)

    @cached_property
    def names(self) -> list[str]:
        return [self.snapshot.names[row] for row in self.rows.tolist()]

    @cached_property
    def version(self) -> str:
        """Changes when one of these skills is added, edited or removed. 64 bits, so that no two tenants share one."""
        flags = self.snapshot.fork[self.rows].tobytes() + self.snapshot.pinned[self.rows].tobytes()
        return xxh3_64_hexdigest(self.snapshot.text_ids[self.rows].tobytes() + flags)

    def row(self, name: str) -> int | None:
        row = self.snapshot.row(name) if isinstance(name, str) else None
        return row if row is not None and (self.visible is None or self.visible[row]) else None

    def __getitem__(self, name: str) -> Skill:
        row = self.row(name)
        if row is None:
            raise KeyError(name)
        return self.snapshot.skill(row)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.snapshot if self.visible is None else self.rows)

    def __repr__(self) -> str:
        return f"<{len(self)} skills>"


def _rows_with_keyword(segments: Sequence[Segment], slots: NDArray[np.int32], keyword_id: int) -> list[int]:
    found = []
    for segment, first_slot in zip(segments, (0, segments[0].size), strict=False):
        places = np.flatnonzero(segment.file.arrays["keyword_ids"] == keyword_id)
        found += (first_slot + segment.file.arrays["keyword_ids_offsets"].searchsorted(places, "right") - 1).tolist()
    return list(np.flatnonzero(np.isin(slots, found)).tolist()) if found else []


def _locate(segments: Sequence[Segment], slot: int) -> tuple[Segment, int]:
    """The segment that stores a slot, and the slot's number within it."""
    base = segments[0]
    return (base, slot) if slot < base.size else (segments[1], slot - base.size)
