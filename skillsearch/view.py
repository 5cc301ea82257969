"""`SkillView`: the one place that decides which skills a caller sees, with search, get and list over them."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from skillsearch._util.paths import project_root
from skillsearch._util.process import core_slot
from skillsearch._util.protocols import awaitable
from skillsearch._util.text import check_history, check_offset, check_text, check_texts, near_names
from skillsearch.errors import InputError
from skillsearch.index.live import LiveIndex
from skillsearch.index.snapshot import Origin, SkillMap, Snapshot
from skillsearch.ranking.conversation import Conversation
from skillsearch.ranking.matches import Match
from skillsearch.ranking.passages import snippet
from skillsearch.ranking.ranker import Ranker
from skillsearch.ranking.request import read_request
from skillsearch.ranking.search import search
from skillsearch.ranking.semantic import SemanticIndex
from skillsearch.render import fill_folders
from skillsearch.results import GetResult, ListResult, SearchHit, SearchResult, Silence, SkillFound, SkillItem
from skillsearch.skill import Skill, SkillProvider
from skillsearch.stores.matrix import ExactMatrix

SkillFilter = Callable[[Skill], bool]

MAX_QUERY_CHARS = 100_000
DEFAULT_TOP_K = 5
PAGE_SIZE = 200
MAX_CHECKED_FILES = 500  # for a listing; checking more would take longer than the turn
WITHHELD_BODY = "This skill runs only in a child agent, so its instructions are not shown."


def fit_query(text: str) -> str:
    """A user's message, cut to the longest query. The middle goes, since a request comes before or after a paste."""
    half = MAX_QUERY_CHARS // 2
    return text if len(text) <= MAX_QUERY_CHARS else f"{text[: half - 1]} {text[-half:]}"


class SkillView:
    """The skills of a service that pass a filter. `SkillsService.view` makes one.

    The first call loads the service. Every skill that a call returns has just been checked against its file.
    `askill_search`, `askill_get`, `askill_list`, `aoffer` and `aobserve` are async forms, which never block the loop.
    An argument that cannot be used raises `InputError`.
    """

    def __init__(
        self,
        index: LiveIndex,
        cwd: Path,
        filter: SkillFilter | None = None,
        include_hidden: bool = False,
        session_id: str | None = None,
        include_reserved: bool = False,
    ) -> None:
        self._index = index
        self.cwd = cwd
        self._filter = filter
        self._include_hidden = include_hidden
        self._session_id = session_id
        self._include_reserved = include_reserved

    @property
    def visible(self) -> Mapping[str, Skill]:
        """Name to skill, in order of name. It is the same object until a skill changes."""
        return self._see(self._index.current())

    def find(self, name: str) -> Skill | None:
        """The visible skill with exactly this `name`, for the program: a fork-only one's body is not withheld."""
        check_text("name", name)
        # A skill that was hidden is checked too, since it may not be any longer.
        snapshot, rows = self._index.select(lambda snapshot: _rows(snapshot, [name]), int)
        return self._see(snapshot).get(name) if rows else None

    def near_names(self, name: str) -> list[str]:
        """Up to five visible names that a mistyped `name` may have been meant for, nearest first."""
        snapshot, rows = self._index.select(lambda latest: _rows(latest, near_names(name, self._see(latest))), int)
        return [snapshot.names[row] for row in rows]

    def skill_search(
        self, query: str, top_k: int = DEFAULT_TOP_K, min_score: float | None = None, explain: bool = False
    ) -> SearchResult:
        """Find skills for somebody who is looking for one, best first.

        Args:
            query: A task, some keywords or a skill's name, of up to 100,000 characters.
            top_k: The most skills to return.
            min_score: The lowest score to return, from 0 to 1. The default drops only what is far from the query.
            explain: Add to each hit why it scored as it did.

        Raises:
            EmbedderError: An embedder that you named failed, or any did with `require_hybrid`.
            StoreError: The vector store refused, or was down with `require_hybrid`.
        """
        check_text("query", query, MAX_QUERY_CHARS)
        return self._answer(lambda _, ranker: search(query, ranker, min_score, explain), query, top_k, min_score)

    def offer(
        self,
        message: str,
        history: Sequence[str] | None = (),
        top_k: int = DEFAULT_TOP_K,
        min_score: float | None = None,
        explain: bool = False,
    ) -> SearchResult:
        """Choose the skills to offer unasked for a turn of a conversation. For most turns there are none.

        See `skill_search` for `top_k` and the errors.

        Args:
            message: The user's message, of any length. It may be empty.
            history: The user's earlier messages, oldest first.
            min_score: The lowest score to offer, from 0 to 1. A score is the probability that the skill is needed.
            explain: Add to each hit why it scored as it did, or to an empty result why it is empty.
        """
        message = fit_query(check_text("message", message, may_be_empty=True))
        messages = [*map(fit_query, check_history(history)), message]
        silence: Silence = {"reason": "no skills", "nearest": None, "score": None, "min_score": min_score}

        def choose(snapshot: Snapshot, ranker: Ranker) -> list[Match]:
            conversation = Conversation(messages, ranker, snapshot.turns, min_score, explain)
            if explain:
                silence.update(conversation.silence())
            return conversation.offer()

        result = self._answer(choose, message, top_k, min_score)
        if explain and not result["results"]:
            result["explain"] = silence
        return result

    def observe(self, message: str, loaded: Iterable[str] = ()) -> None:
        """Learn from a turn: the user's `message`, and the names of the skills that were `loaded` for it, often none.

        It does nothing unless the service has `learn=True`. Routers and integrations call it themselves.

        Raises:
            StateError: The state folder cannot be used.
        """
        turn = (fit_query(check_text("message", message, may_be_empty=True)), check_texts("loaded", loaded))
        remember(self, [turn])

    def skill_get(self, name: str, file: str | None = None, offset: int = 0, max_chars: int | None = None) -> GetResult:
        """Read a skill's instructions, with placeholders such as `${CLAUDE_SKILL_DIR}` filled in, or one of its files.

        Args:
            name: The skill's exact name.
            file: One of the result's `files`, to get its text as the body.
            offset: The character to start at: an earlier result's `next_offset`.
            max_chars: The most characters of the body to return.

        Returns:
            The skill, or `found: False` with the nearest names.

        Raises:
            InputError: The offset is past the end, or the file may not be read or is not text.
            NotFoundError: The skill has no such file.
        """
        from skillsearch.loading.bundled import list_files, read_bundled

        _check_at_least("offset", offset, 0)
        if max_chars is not None:
            _check_at_least("max_chars", max_chars, 1)
        skill = self.find(name)
        if skill is None:
            return {"found": False, "name": name, "candidates": self.near_names(name)}
        withheld = skill.fork and not self._include_hidden
        path = None if withheld else skill.path
        if file is None:
            text = WITHHELD_BODY if withheld else skill.body
            text = fill_folders(text, skill, project_root(self.cwd) if "PROJECT_DIR" in text else None)
        elif withheld:
            raise InputError(WITHHELD_BODY)
        elif path is None:
            raise InputError(f"the skill {name!r} has no folder, so it has no files")
        else:
            text = read_bundled(path, check_text("file", file))
        check_offset(offset, text)
        end = len(text) if max_chars is None else offset + max_chars
        found: SkillFound = {
            "found": True,
            "name": name,
            "description": skill.description,
            "keywords": list(skill.keywords),
            "body": text[offset:end],
            "path": str(skill.path) if skill.path else None,
            "folder": str(path.parent) if path else None,
            "files": list_files(path) if path else [],
        }
        if file is not None:
            found["file"] = file
        if end < len(text):
            found["next_offset"] = end
        return found

    def skill_list(self, cursor: str | None = None, limit: int = PAGE_SIZE) -> ListResult:
        """List up to `limit` skills in order of name. `cursor` is the `next_cursor` of the page before.

        Pages neither skip nor repeat when skills change.
        """
        _check_at_least("limit", limit, 1)
        last_name = check_text("cursor", cursor) if cursor else None

        def page_and_next(snapshot: Snapshot) -> list[int]:
            rows = self._see(snapshot).rows
            start = 0 if last_name is None else int(rows.searchsorted(bisect_right(snapshot.names, last_name)))
            return list(rows[start : start + limit + 1].tolist())

        snapshot, rows = self._index.select(page_and_next, int)
        items = [_item(snapshot, row) for row in rows[:limit]]
        next_cursor = items[-1]["name"] if len(rows) > limit else None
        return {"count": len(self._see(snapshot)), "items": items, "next_cursor": next_cursor}

    askill_search = awaitable(skill_search)
    aoffer = awaitable(offer)
    aobserve = awaitable(observe)
    askill_get = awaitable(skill_get)
    askill_list = awaitable(skill_list)

    def _answer(
        self, choose: Callable[[Snapshot, Ranker], list[Match]], query: str, top_k: int, min_score: float | None
    ) -> SearchResult:
        _check_at_least("top_k", top_k, 1)
        if min_score is not None and not (isinstance(min_score, int | float) and 0 <= min_score <= 1):
            raise InputError(f"min_score must be between 0 and 1, not {min_score!r}")

        def rank_visible(snapshot: Snapshot, semantic: SemanticIndex | None) -> list[Match]:
            seen = self._see(snapshot)
            ranker = self._index.ranker(snapshot, semantic, seen.visible, top_k)
            # A call that may wait for a server must not hold up the others.
            only_computes = semantic is None or (semantic.is_local and isinstance(semantic.vectors, ExactMatrix))
            with core_slot() if only_computes else nullcontext():
                return choose(snapshot, ranker) if seen else []

        snapshot, matches, mode = self._index.search(rank_visible)
        hits = [self._hit(snapshot, match) for match in matches]
        return {"query": query, "mode": mode, "count": len(hits), "results": hits}

    def _see(self, snapshot: Snapshot) -> SkillMap:
        views = self._index.views
        seen = views.get(self)
        if seen is None or seen.snapshot is not snapshot:
            visible = np.ones(len(snapshot), np.bool_) if self._include_reserved else ~snapshot.reserved
            # Without a filter, only the restricted skills need to be read.
            doubtful = visible if self._filter else visible & snapshot.restricted
            for row in np.flatnonzero(doubtful).tolist():
                visible[row] = self._allows(snapshot.skill(row))
            seen = SkillMap(snapshot, visible)
            views[self] = seen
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


def is_learning(view: SkillView) -> bool:
    return view._index.remembered is not None


def remember(view: SkillView, turns: Sequence[tuple[str, Sequence[str]]], earlier: Iterable[str] = ()) -> int:
    """As `SkillView.observe`, for many turns at once. Returns how many were stored.

    `earlier` are messages that are stored already. A word that one of them has too is known to recur.
    """
    index = view._index
    if index.remembered is None:
        return 0
    index.remembered.count_words(earlier)
    snapshot = index.current()
    return index.remembered.add(turns, snapshot, index.semantic(snapshot))


def is_example(view: SkillView, message: str) -> bool:
    """Whether a message is one of the service's examples, apart from case, spaces and punctuation."""
    snapshot = view._index.current()
    ranker = view._index.ranker(snapshot, view._index.semantic(snapshot), None, 1)
    return ranker.taught(message, read_request(message)) is not None


def add_reserved(service: SkillView, provider: SkillProvider) -> None:
    """Index a provider's skills with a borrowed service's, for `agent_view` alone to show."""
    service._index.add_provider(provider, Origin.RESERVED)


def agent_view(service: SkillView, filter: SkillFilter | None = None, session_id: str | None = None) -> SkillView:
    """As `SkillsService.view`, with the skills of `add_reserved` too."""
    return SkillView(service._index, service.cwd, filter, session_id=session_id, include_reserved=True)


def model_view(view: SkillView, filter: SkillFilter | None) -> SkillView:
    """The skills of a program's `view` that also pass `filter`, for a router."""
    if view._include_hidden:
        raise InputError("a view with include_hidden is for the program, and cannot be given to a model")
    if filter is None:
        return view
    own = view._filter or (lambda skill: True)
    return SkillView(
        view._index,
        view.cwd,
        lambda skill: own(skill) and filter(skill),
        False,
        view._session_id,
        view._include_reserved,
    )


def without_copies(service: SkillView) -> SkillView:
    """A service's skills, and of files that are the same only one. Ranked together, each would weaken the other."""
    return _DistinctView(service._index, service.cwd)


class _DistinctView(SkillView):
    def _see(self, snapshot: Snapshot) -> SkillMap:
        seen = self._index.views.get(_DistinctView)  # all of them see the same
        if seen is None or seen.snapshot is not snapshot:
            rows = super()._see(snapshot).rows
            visible = np.zeros(len(snapshot), np.bool_)
            visible[snapshot.without_copies(rows)] = True
            seen = SkillMap(snapshot, visible)
            self._index.views[_DistinctView] = seen
        return seen


def checked_skills(view: SkillView, names: Iterable[str], or_all: bool = False) -> SkillMap:
    """`view.visible`, after a check of the files of the skills with these `names`, `or_all` if they are few.

    A program's providers are not asked for each skill: their change tokens and scans tell.
    """

    def files(snapshot: Snapshot) -> list[int]:
        rows = view._see(snapshot).rows
        if not or_all or len(rows) > MAX_CHECKED_FILES:
            rows = np.array(_rows(snapshot, names), np.intp)
        return list(rows[~snapshot.private[rows]].tolist())

    return view._see(view._index.select(files, int)[0])


def _rows(snapshot: Snapshot, names: Iterable[str]) -> list[int]:
    return [row for row in map(snapshot.row, names) if row is not None]


def _item(snapshot: Snapshot, row: int) -> SkillItem:
    description, keywords, path = snapshot.card(row)
    return {"name": snapshot.names[row], "description": description, "keywords": keywords, "path": path}


def _check_at_least(name: str, value: int, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
