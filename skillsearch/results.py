"""What the service returns. The dicts are JSON-ready, and the same that a model gets from the tools."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from skillsearch.skill import Notice

Mode = Literal["hybrid", "keyword"]


class SkillItem(TypedDict):
    """A skill without its body. `path` is its SKILL.md, or None if it has no file."""

    name: str
    description: str
    keywords: list[str]
    path: str | None


class SearchHit(SkillItem):
    """A skill that fits a query, with a score from 0 to 1 and the passage that matched best."""

    score: float
    snippet: str
    explain: NotRequired[dict[str, Any]]


class Silence(TypedDict):
    """Why nothing was offered, the skill that came `nearest`, its `score`, and the score that an offer needs."""

    reason: Literal[
        "no skills", "no request", "no shared words", "low score", "complaint", "thanks", "answer",
        "example", "like an example", "earlier use",
    ]  # fmt: skip
    nearest: str | None
    score: float | None
    min_score: float | None


class SearchResult(TypedDict):
    """The hits, best first. `mode` is "keyword" until every skill has a vector. Only an empty offer has `explain`."""

    query: str
    mode: Mode
    count: int
    results: list[SearchHit]
    explain: NotRequired[Silence]


class SkillFound(SkillItem):
    """A skill with its body, or with the text of `file` as the body.

    `files` are the files that it bundles, relative to `folder`. `next_offset` is set if the text was cut.
    """

    found: Literal[True]
    body: str
    folder: str | None
    files: list[str]
    file: NotRequired[str]
    next_offset: NotRequired[int]


class SkillNotFound(TypedDict):
    """No visible skill has this name. `candidates` are the nearest names."""

    found: Literal[False]
    name: str
    candidates: list[str]


GetResult = SkillFound | SkillNotFound


class ListResult(TypedDict):
    """One page of skills. `count` is the number on all pages, and `next_cursor` is None on the last."""

    count: int
    items: list[SkillItem]
    next_cursor: str | None


class Status(TypedDict):
    """How many skills are loaded, and how many of them have a vector."""

    mode: Mode
    skills: int
    embedded: int


@dataclass(frozen=True)
class LoadReport:
    """What a load found.

    Attributes:
        skills: How many are loaded, hidden ones too.
        parsed: How many were new or changed.
        mode: How searches are answered now.
        problems: The files that could not be used.
        warnings: The files that were repaired or shadowed, and the examples that were skipped.
    """

    skills: int
    parsed: int
    mode: Mode
    problems: list[Notice]
    warnings: list[Notice]
