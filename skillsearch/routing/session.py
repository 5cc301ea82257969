"""A session: the rules for what it sees, kept in the state folder when it has an id."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

from skillsearch._util.paths import StrPath
from skillsearch.errors import InputError, NotFoundError, StateError
from skillsearch.loading.hosts import project_root
from skillsearch.routing.supplies import attach_supplies
from skillsearch.sdk.registry import as_list
from skillsearch.service import SkillsService
from skillsearch.skill import Skill
from skillsearch.state.sessions import SessionStore, StoredSession
from skillsearch.view import SkillView

logger = logging.getLogger(__name__)

Names = str | Iterable[str] | None
MAX_CACHED_VIEWS = 64


class Rules(NamedTuple):
    """Each holds names or patterns such as `db-*`. None means no such rule."""

    allow: frozenset[str] | None = None
    deny: frozenset[str] | None = None
    scopes: frozenset[str] | None = None
    capabilities: frozenset[str] | None = None

    def permit(self, skill: Skill) -> bool:
        return (
            _matches(skill.name, self.allow)
            and not _matches(skill.name, self.deny or frozenset())
            and _matches(skill.scope, self.scopes)
            and all(_matches(tool, self.capabilities) for tool in skill.requires_tools)
        )


class Session:
    def __init__(
        self, service: SkillsService, project: Path, session_id: str | None, agent_name: str | None, **given: Names
    ) -> None:
        """A stored session keeps each rule that is not given again, so opening it never widens it."""
        if session_id is not None and not (isinstance(session_id, str) and session_id and session_id.isprintable()):
            raise InputError(f"session_id must be printable text and not empty, not {session_id!r}")
        self.id, self._store = session_id, SessionStore(project)
        stored = self._store.get(session_id) if session_id else None
        rules = {rule: sorted({*map(str.strip, as_list(names))}) for rule, names in given.items() if names is not None}
        record = StoredSession(agent_name or stored.agent_name, stored.rules | rules) if stored else None
        record = record or StoredSession(agent_name, rules)
        if session_id and record != stored:
            with _unless_unwritable():
                self._store.save(session_id, record)
        self.agent_name = record.agent_name
        self.view = _view(service, record, session_id)
        self.active = dict.fromkeys(self._store.active_skills(session_id) if session_id and stored else ())

    def activate(self, name: str) -> None:
        if self.id and name not in self.active:
            with _unless_unwritable():
                self._store.activate(self.id, name)
        self.active[name] = None


def session_view(service: SkillsService, session_id: str, project_dir: StrPath | None = None) -> SkillView:
    """What a stored session sees now. Raises `NotFoundError` if the project has no such session."""
    project = project_root(project_dir or service.cwd)
    stored = SessionStore(project).get(session_id) if session_id.isprintable() else None
    if stored is None:
        raise NotFoundError(f"there is no session {session_id!r}; SkillRouter(service, session_id=...) stores one")
    attach_supplies(service, project)
    return _view(service, stored, session_id)


# A new view asks its filter about every skill, so the sessions of a service share theirs.
_views: WeakKeyDictionary[SkillsService, Callable[[Rules, str | None], SkillView]] = WeakKeyDictionary()


def _view(service: SkillsService, session: StoredSession, session_id: str | None) -> SkillView:
    if service not in _views:
        _views[service] = lru_cache(MAX_CACHED_VIEWS)(partial(_new_view, proxy(service)))
    return _views[service](Rules(**{rule: frozenset(names) for rule, names in session.rules.items()}), session_id)


def _new_view(service: SkillsService, rules: Rules, session_id: str | None) -> SkillView:
    return service.view(None if rules == Rules() else rules.permit, session_id=session_id)


def _matches(name: str, names: frozenset[str] | None) -> bool:
    return names is None or name in names or any(fnmatchcase(name, pattern) for pattern in _patterns(names))


@lru_cache(MAX_CACHED_VIEWS)
def _patterns(names: frozenset[str]) -> list[str]:
    return [name for name in names if "*" in name or "?" in name]


@contextmanager
def _unless_unwritable() -> Iterator[None]:
    try:
        yield
    except StateError as error:
        logger.warning("the session is not being stored: %s", error)
