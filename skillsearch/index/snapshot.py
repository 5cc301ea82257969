"""One state of a catalog, read straight from mapped arrays. Rows are in order of name."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import ArrayFile
from skillsearch.ranking.lexical import LexicalIndex
from skillsearch.ranking.passages import MAX_PASSAGES
from skillsearch.ranking.postings import Postings
from skillsearch.skill import Skill

TEXT_COLUMNS = ("name", "description", "origin", "card", "details", "body")
CARD_SEPARATOR = "\0"  # between a path and keywords; splitting is several times quicker than JSON


class TextColumn:
    """A list of texts kept as one array of UTF-8 and one of offsets."""

    def __init__(self, file: ArrayFile, name: str) -> None:
        self.data, self.offsets = file.arrays[name], file.arrays[f"{name}_offsets"]
        self._data, self._offsets = self.data.data, self.offsets.data  # plain views index faster than numpy

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> str:
        return str(self._data[self._offsets[row] : self._offsets[row + 1]], "utf-8", "surrogatepass")


class Snapshot:
    def __init__(self, file: ArrayFile) -> None:
        self.file = file
        self.columns = {name: TextColumn(file, name) for name in TEXT_COLUMNS}
        self.names = self.columns["name"]
        postings = Postings(*(file.arrays[name] for name in Postings._fields))
        body_bytes = file.arrays["passage_bounds"][:, -1]
        names, descriptions = self.names.__getitem__, self.columns["description"].__getitem__
        self.lexicon = LexicalIndex(
            postings, names, descriptions, file.arrays["name_ids"], file.arrays["name_terms"], body_bytes
        )
        self.versions: NDArray[np.uint64] = file.arrays["versions"]
        self.restricted: NDArray[np.bool_] = file.arrays["restricted"]  # hidden, or one session's
        self.fork: NDArray[np.bool_] = file.arrays["fork"]
        self._skills: dict[int, Skill] = {}

    def __len__(self) -> int:
        return len(self.names)

    def row(self, name: str) -> int | None:
        row = bisect_left(self.names, name)
        return row if row < len(self) and self.names[row] == name else None

    def origin(self, row: int) -> tuple[int, str, str]:
        """The provider's number, the location and the revision."""
        provider, location, revision = json.loads(self.columns["origin"][row])
        return provider, location, revision

    def card(self, row: int) -> tuple[str, list[str], str | None]:
        """The description, keywords and path: all that a search result or a listing needs."""
        path, *keywords = self.columns["card"][row].split(CARD_SEPARATOR)
        return self.columns["description"][row], keywords, path or None

    def skill(self, row: int) -> Skill:
        if row not in self._skills:
            description, keywords, path = self.card(row)
            details = json.loads(self.columns["details"][row])
            details["requires_tools"] = tuple(details["requires_tools"])
            body = partial(_read_body, self.file, row, 0, MAX_PASSAGES)
            file = Path(path) if path else None
            self._skills[row] = Skill(self.names[row], description, body, tuple(keywords), file, **details)
        return self._skills[row]

    def passage(self, row: int, number: int) -> str:
        return _read_body(self.file, row, number, number + 1)

    @cached_property
    def vector_keys(self) -> list[str]:
        keys: list[str] = self.file.arrays["vector_keys"].astype(str).tolist()
        return keys


def _read_body(file: ArrayFile, row: int, first: int, last: int) -> str:
    """From the start of one passage to the start of another."""
    base, bounds = file.arrays["body_offsets"].item(row), file.arrays["passage_bounds"]
    return file.read("body", base + bounds.item(row, first), base + bounds.item(row, last)).decode()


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
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<{len(self)} skills>"
