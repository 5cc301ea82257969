"""The shapes that the service returns. The dicts are JSON-ready, and the same that a model gets from the tools."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from skillsearch.skill import Notice

Mode = Literal["hybrid", "keyword"]


class SkillItem(TypedDict):
    name: str
    description: str
    keywords: list[str]
    path: str | None


class SearchHit(SkillItem):
    score: float
    snippet: str
    explain: NotRequired[dict[str, Any]]


class SearchResult(TypedDict):
    query: str
    mode: Mode
    count: int
    results: list[SearchHit]


class SkillFound(SkillItem):
    found: Literal[True]
    body: str
    files: list[str]
    file: NotRequired[str]
    next_offset: NotRequired[int]


class SkillNotFound(TypedDict):
    found: Literal[False]
    name: str
    candidates: list[str]


GetResult = SkillFound | SkillNotFound


class ListResult(TypedDict):
    count: int
    items: list[SkillItem]
    next_cursor: str | None


class Status(TypedDict):
    mode: Mode
    skills: int
    embedded: int


@dataclass(frozen=True)
class LoadReport:
    skills: int
    parsed: int  # in this load; the others were unchanged
    mode: Mode
    problems: list[Notice]
    warnings: list[Notice]
