"""Learned skills: recording, promoting and revoking them, and supplying them to a service."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from skillsearch._util.paths import StrPath
from skillsearch.catalog.project import Project
from skillsearch.catalog.validation import check_new_name, check_utf8
from skillsearch.errors import CatalogError, NotFoundError, SkillFileError, StateError
from skillsearch.render import MAX_DESCRIPTION_CHARS
from skillsearch.skill import Notice, Reading, Scan, Skill
from skillsearch.state.learnings import LearningStore

if TYPE_CHECKING:  # every agent imports this module, so it stays light
    from skillsearch.catalog.results import LearnedSkill, Learning

SCOPE = "learned"
PROFILE = "verification"  # the runner profile that they run under
MAX_ID_CHARS = 1000
_PREFIX = f"{SCOPE}:"


class LearningProvider:
    """The active learned skills of the project that holds `project_dir` (None: the working folder)."""

    def __init__(self, project_dir: StrPath | None = None) -> None:
        self._store = LearningStore(project_dir)

    def scan(self) -> Scan:
        try:
            return Scan({_PREFIX + row["name"]: _content_hash(row) for row in self._store.active()})
        except StateError as error:  # the other skills must still load
            return Scan({}, warnings=[Notice(Path(self._store.path), f"learned skills are left out: {error}")])

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        row = self._store.find(location.removeprefix(_PREFIX))
        if row is None:
            raise SkillFileError("it has been revoked")
        if (content_hash := _content_hash(row)) == unless:
            return None
        skill = Skill(
            row["name"],
            row["description"],
            row["body"],
            scope=SCOPE,
            digest=content_hash,
            frontmatter={"context": "fork", "agent": PROFILE},
            fork=True,
            session_id=row["session_id"],
        )
        return Reading(skill, content_hash)

    def change_token(self) -> object:
        return self._store.change_token()


def _content_hash(row: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(row).encode()).hexdigest()


class Learnings:
    """Checks the caller's input, and which session may see a skill, in front of the store."""

    def __init__(self, project: Project) -> None:
        self._project, self._store = project, LearningStore(project.root)

    def record(self, text: str, session_id: str | None) -> "Learning":
        if session_id is not None:
            check_utf8("session id", session_id, MAX_ID_CHARS)
        return cast("Learning", self._store.record(check_utf8("text", text), session_id))

    def promote(self, learning_id: str, name: str, description: str) -> "LearnedSkill":
        check_utf8("learning id", learning_id, MAX_ID_CHARS)
        check_utf8("description", description, MAX_DESCRIPTION_CHARS)
        if check_new_name(name) in self._project.skills():
            raise CatalogError(f"the project already has a skill named {name!r}; choose another name")
        return cast("LearnedSkill", self._store.promote(learning_id, name, description.strip()))

    def visible(self, session_id: str | None) -> list["LearnedSkill"]:
        return [
            cast("LearnedSkill", skill) for skill in self._store.active() if skill["session_id"] in (None, session_id)
        ]

    def get(self, name: str, session_id: str | None, *, any_session: bool = False) -> "LearnedSkill":
        skill = self._store.find(check_utf8("name", name))
        if skill is None or not (any_session or skill["session_id"] in (None, session_id)):
            raise NotFoundError(f"there is no active learned skill named {name!r}")
        return cast("LearnedSkill", skill)

    def revoke(self, name: str, session_id: str | None) -> "LearnedSkill":
        skill = self.get(name, session_id, any_session=session_id is None)
        self._store.revoke(name)
        return {**skill, "status": "revoked"}
