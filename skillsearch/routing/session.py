"""A session: the project that it belongs to, and the rules for which skills it sees."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

from skillsearch._util.paths import StrPath, project_root
from skillsearch._util.process import PerProcess
from skillsearch.catalog.learned import LearningProvider
from skillsearch.errors import InputError, NotFoundError, StateError
from skillsearch.sdk.runtime import PythonProvider, as_list
from skillsearch.service import SkillsService
from skillsearch.skill import Skill
from skillsearch.state.sessions import SessionStore, StoredSession
from skillsearch.view import SkillView, add_reserved, agent_view, model_view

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


class _Binding(NamedTuple):
    project: Path
    view: Callable[[Rules, str | None], SkillView]  # cached, since a new view runs its filter on every skill


_bindings: WeakKeyDictionary[SkillsService, _Binding] = WeakKeyDictionary()
_binding_lock = PerProcess(threading.Lock)


def bind_project(service: SkillsService, project_dir: StrPath | None = None, is_borrowed: bool = True) -> Path:
    """Index the `@agent` skills and one project's learned skills with `service`, the first time it is called.

    It returns the project's folder. A service belongs to one project only, since all its views search one index.
    If it `is_borrowed`, only an `agent_view` shows those skills, so its owner sees what they saw before.
    """
    project = _project(project_dir, service.cwd)
    with _binding_lock.get():
        if service not in _bindings:
            add = partial(add_reserved, service) if is_borrowed else service.add_provider
            add(PythonProvider())
            add(LearningProvider(project_dir or service.cwd))
            _bindings[service] = _Binding(project, lru_cache(MAX_CACHED_VIEWS)(partial(_new_view, proxy(service))))
    bound = _bindings[service].project
    if bound != project:
        raise InputError(
            f"this service belongs to the project {bound}, whose learned skills must not show in {project}. "
            "Pass that project_dir here too, or give each project a SkillsService of its own"
        )
    return project


class Session:
    """A session's rules and active skills. One with an id is kept in the state folder."""

    def __init__(
        self,
        cwd: Path,
        project_dir: StrPath | None,
        session_id: str | None,
        agent_name: str | None,
        given: Mapping[str, Names],
    ) -> None:
        """A stored session keeps each rule that is not given again, so opening it never widens it."""
        if session_id is not None and not (isinstance(session_id, str) and session_id and session_id.isprintable()):
            raise InputError(f"session_id must be printable text and not empty, not {session_id!r}")
        self.project = _project(project_dir, cwd)
        self._project_dir = project_dir
        self._id = session_id
        self._store = SessionStore(session_id, project_dir, cwd) if session_id else None
        stored = self._store.load() if self._store else None
        known = stored or StoredSession(None, {}, [])
        rules = dict(known.rules)
        for rule, names in given.items():
            if names is not None:
                rules[rule] = sorted(set(map(str.strip, as_list(names))))
        record = known._replace(agent_name=agent_name or known.agent_name, rules=rules)
        if self._store and record != stored:
            with _warn_if_unwritable():
                self._store.save(record)
        self.agent_name = record.agent_name
        self._rules = _rules_of(record)
        self._narrowed: WeakKeyDictionary[SkillView, SkillView] = WeakKeyDictionary()
        self.active = dict.fromkeys(record.active_skills)

    def view_of(self, source: object) -> SkillView:
        """What this session sees of a service or a view."""
        if isinstance(source, SkillsService):
            bind_project(source, self._project_dir)
            return _bindings[source].view(self._rules, self._id)
        if not isinstance(source, SkillView):
            kind = type(source).__name__
            raise InputError(f"expected a SkillsService or a view, not {kind}; for a folder: SkillsService(folder)")
        if self._rules == Rules():
            return model_view(source, None)
        return self._narrowed.setdefault(source, model_view(source, self._rules.permit))

    def activate(self, name: str) -> None:
        if self._store and name not in self.active:
            with _warn_if_unwritable():
                self._store.activate(name)
        self.active[name] = None


def session_view(service: SkillsService, session_id: str, project_dir: StrPath | None = None) -> SkillView:
    """Look at the skills of `service` as the `SkillRouter` with this `session_id` sees them now, from any process.

    For `project_dir`, see `SkillRouter`.

    Raises:
        NotFoundError: The project has no such session.
        InputError: The service belongs to another project.
        StateError: The state folder cannot be read.
    """
    stored = SessionStore(session_id, project_dir, service.cwd).load() if session_id.isprintable() else None
    if stored is None:
        raise NotFoundError(f"there is no session {session_id!r}; SkillRouter(service, session_id=...) stores one")
    bind_project(service, project_dir)
    return _bindings[service].view(_rules_of(stored), session_id)


def name_matcher(names: Names) -> Callable[[str], bool]:
    """Tells whether a name is one of `names`, which may be patterns."""
    return partial(_matches, names=frozenset(map(str.strip, as_list(names or ()))))


def _project(project_dir: StrPath | None, cwd: Path) -> Path:
    return Path(project_dir).expanduser().resolve() if project_dir else project_root(cwd)


def _rules_of(session: StoredSession) -> Rules:
    return Rules(**{rule: frozenset(names) for rule, names in session.rules.items()})


def _new_view(service: SkillsService, rules: Rules, session_id: str | None) -> SkillView:
    return agent_view(service, None if rules == Rules() else rules.permit, session_id)


def _matches(name: str, names: frozenset[str] | None) -> bool:
    return names is None or name in names or any(fnmatchcase(name, pattern) for pattern in _patterns(names))


@lru_cache(MAX_CACHED_VIEWS)
def _patterns(names: frozenset[str]) -> list[str]:
    return [name for name in names if "*" in name or "?" in name]


@contextmanager
def _warn_if_unwritable() -> Iterator[None]:
    try:
        yield
    except StateError as error:
        logger.warning("the session is not being stored: %s", error)
