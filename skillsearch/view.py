"""The one gate: what a caller may see of a catalog, and the three functions over it."""

from bisect import bisect_right
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from skillsearch._util.text import check_text, near_names
from skillsearch.errors import InputError, SkillSearchError
from skillsearch.index.live import LiveIndex
from skillsearch.index.snapshot import SkillMap, Snapshot
from skillsearch.ranking.conversation import offer_in_conversation
from skillsearch.ranking.passages import snippet
from skillsearch.ranking.ranker import Match, rank
from skillsearch.results import GetResult, ListResult, SearchHit, SearchResult, SkillFound, SkillItem
from skillsearch.skill import Skill

P = ParamSpec("P")
T = TypeVar("T")
SkillFilter = Callable[[Skill], bool]

MAX_QUERY_CHARS = 100_000
DEFAULT_TOP_K = 5
PAGE_SIZE = 200
FORK_ONLY = "This skill runs only in a child agent, so its instructions are not shown."


def fit_query(text: str) -> str:
    """A user's message, cut to the longest query. A request stands before or after what was pasted."""
    half = MAX_QUERY_CHARS // 2
    return text if len(text) <= MAX_QUERY_CHARS else f"{text[: half - 1]} {text[-half:]}"


def awaitable(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The async form of a method: it runs on a worker thread, and is looked up by name so that overrides count."""

    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        import asyncio

        return await asyncio.to_thread(getattr(args[0], method.__name__), *args[1:], **kwargs)

    return call


class SkillView:
    """The skills that pass a filter, which is asked once for each skill after each change to the catalog."""

    def __init__(
        self,
        index: LiveIndex,
        filter: SkillFilter | None = None,
        include_hidden: bool = False,
        session_id: str | None = None,
    ) -> None:
        self._index = index
        self._filter, self._include_hidden, self._session_id = filter, include_hidden, session_id
        self._seen: SkillMap | None = None

    @property
    def visible(self) -> Mapping[str, Skill]:
        """Name to skill, in order of name. The same object until the catalog changes."""
        return self._see(self._index.current())

    def find(self, name: str) -> Skill | None:
        """A visible skill as it is now, for the program: the body of a fork-only one is not withheld."""
        return self._see(self._index.current_for(check_text("name", name))).get(name)

    def skill_search(
        self, query: str, top_k: int = DEFAULT_TOP_K, min_score: float | None = None, explain: bool = False
    ) -> SearchResult:
        """The skills that fit `query`, best first; none if nothing scores `min_score` or the default floor."""
        check_text("query", query, MAX_QUERY_CHARS)
        return self._answer(rank, query, top_k, min_score, explain)

    def offer(
        self,
        message: str,
        history: Sequence[str] = (),
        top_k: int = DEFAULT_TOP_K,
        min_score: float | None = None,
        explain: bool = False,
    ) -> SearchResult:
        """The skills to offer unasked for a user's message. `history` holds their earlier ones, oldest first."""
        earlier = [fit_query(text) for text in history]
        return self._answer(
            partial(offer_in_conversation, history=earlier), fit_query(message), top_k, min_score, explain
        )

    def _answer(
        self, ranker: Callable[..., list[Match]], query: str, top_k: int, min_score: float | None, explain: bool
    ) -> SearchResult:
        _at_least("top_k", top_k, 1)
        if min_score is not None and not (isinstance(min_score, int | float) and 0 <= min_score <= 1):
            raise InputError(f"min_score must be between 0 and 1, not {min_score!r}")
        snapshot = self._index.current()
        settings = (self._see(snapshot).visible, top_k, min_score, explain)
        meanings = self._index.meanings(snapshot)
        try:
            matches = ranker(query, snapshot.lexicon, meanings, *settings)
        except SkillSearchError as error:
            if self._index.vectors:
                self._index.vectors.fail(snapshot, error)
            meanings, matches = None, ranker(query, snapshot.lexicon, None, *settings)
        hits = [self._hit(snapshot, match) for match in matches]
        return {"query": query, "mode": "hybrid" if meanings else "keyword", "count": len(hits), "results": hits}

    def skill_get(self, name: str, file: str | None = None, offset: int = 0, max_chars: int | None = None) -> GetResult:
        """A skill's instructions, or the text of a `file` that it bundles; near names if there is no such skill."""
        from skillsearch.loading.bundled import list_files, read_bundled

        _at_least("offset", offset, 0)
        if max_chars is not None:
            _at_least("max_chars", max_chars, 1)
        skill = self.find(name)
        if skill is None:
            return {"found": False, "name": name, "candidates": self.near_names(name)}
        withheld = skill.fork and not self._include_hidden
        path = None if withheld else skill.path
        if file is None:
            text = FORK_ONLY if withheld else skill.body
        elif path:
            text = read_bundled(path, check_text("file", file))
        else:
            raise InputError(FORK_ONLY if withheld else f"the skill {name!r} has no folder, so it has no files")
        end = len(text) if max_chars is None else offset + max_chars
        found: SkillFound = {
            "found": True,
            "name": name,
            "description": skill.description,
            "keywords": list(skill.keywords),
            "body": text[offset:end],
            "path": str(skill.path) if skill.path else None,
            "files": list_files(path) if path else [],
        }
        if file is not None:
            found["file"] = file
        if end < len(text):
            found["next_offset"] = end
        return found

    def skill_list(self, cursor: str | None = None, limit: int = PAGE_SIZE) -> ListResult:
        """One page of skills, in order of name. Pass a page's `next_cursor` to get the next."""
        _at_least("limit", limit, 1)
        seen = self._see(self._index.current())
        # The cursor is the last name shown, so paging neither skips nor repeats when the catalog changes.
        start = (
            int(seen.rows.searchsorted(bisect_right(seen.snapshot.names, check_text("cursor", cursor))))
            if cursor
            else 0
        )
        items = [_item(seen.snapshot, row) for row in seen.rows[start : start + limit].tolist()]
        more = start + limit < len(seen)
        return {"count": len(seen), "items": items, "next_cursor": items[-1]["name"] if more else None}

    askill_search = awaitable(skill_search)
    askill_get = awaitable(skill_get)
    askill_list = awaitable(skill_list)

    def near_names(self, name: str) -> list[str]:
        """The visible names that `name` may have been meant for."""
        return near_names(name, self.visible)

    def _see(self, snapshot: Snapshot) -> SkillMap:
        seen = self._seen
        if seen is None or seen.snapshot is not snapshot:
            visible = ~snapshot.restricted
            for row in range(len(snapshot)) if self._filter else np.flatnonzero(snapshot.restricted).tolist():
                visible[row] = self._allows(snapshot.skill(row))
            self._seen = seen = SkillMap(snapshot, None if visible.all() else visible)
        return seen

    def _allows(self, skill: Skill) -> bool:
        if (skill.hidden and not self._include_hidden) or skill.session_id not in (None, self._session_id):
            return False
        return self._filter is None or bool(self._filter(skill))

    def _hit(self, snapshot: Snapshot, match: Match) -> SearchHit:
        description, keywords, path = snapshot.card(match.row)
        withheld = snapshot.fork[match.row] and not self._include_hidden
        passage = "" if withheld else snapshot.passage(match.row, match.passage)
        hit: SearchHit = {
            "name": snapshot.names[match.row],
            "score": round(match.score, 4),
            "description": description,
            "keywords": keywords,
            "snippet": snippet(passage, match.terms) or snippet(description, match.terms),
            "path": path,
        }
        if match.explanation is not None:
            hit["explain"] = match.explanation
        return hit


def _item(snapshot: Snapshot, row: int) -> SkillItem:
    description, keywords, path = snapshot.card(row)
    return {"name": snapshot.names[row], "description": description, "keywords": keywords, "path": path}


def _at_least(name: str, value: int, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
