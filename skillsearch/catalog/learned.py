"""The rules for recording, promoting and revoking learned procedures."""

import hashlib
import json
from typing import Any

from skillsearch._util.paths import StrPath
from skillsearch.catalog.project import Project, Result
from skillsearch.catalog.validation import MAX_DESCRIPTION_CHARS, check_new_name, check_text
from skillsearch.errors import CatalogError, NotFoundError, SkillFileError
from skillsearch.skill import Reading, Scan, Skill
from skillsearch.state.learnings import LearningStore

SCOPE = "learned"
PROFILE = "verification"  # the runner profile that they run under
_PREFIX = f"{SCOPE}:"


class LearningProvider:
    """The active learned skills of the project that holds `project_dir` (None: the working folder)."""

    def __init__(self, project_dir: StrPath | None = None) -> None:
        self._store = LearningStore(project_dir)

    @property
    def key(self) -> str:
        return json.dumps([SCOPE, self._store.path, self._store.project])

    def scan(self) -> Scan:
        return Scan({_PREFIX + row["name"]: _revision(row) for row in self._store.active()})

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        row = self._store.find(location.removeprefix(_PREFIX))
        if row is None:
            raise SkillFileError("it has been revoked")
        if (revision := _revision(row)) == unless:
            return None
        skill = Skill(
            row["name"],
            row["description"],
            row["body"],
            scope=SCOPE,
            digest=revision,
            frontmatter={"context": "fork", "agent": PROFILE},
            fork=True,
            session_id=row["session_id"],
        )
        return Reading(skill, revision)

    def change_token(self) -> object:
        return self._store.change_token()


def _revision(row: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(row).encode()).hexdigest()


MAX_ID_CHARS = 1000


class Learnings:
    def __init__(self, project: Project) -> None:
        self._project, self._store = project, LearningStore(project.root)

    def record(self, text: str, session_id: str | None) -> Result:
        if session_id is not None:
            check_text("session id", session_id, MAX_ID_CHARS)
        return self._store.record(check_text("text", text), session_id)

    def promote(self, learning_id: str, name: str, description: str) -> Result:
        check_text("learning id", learning_id, MAX_ID_CHARS)
        check_text("description", description, MAX_DESCRIPTION_CHARS)
        if check_new_name(name) in self._project.skills():
            raise CatalogError(f"the project already has a skill named {name!r}; choose another name")
        return self._store.promote(learning_id, name, description.strip())

    def visible(self, session_id: str | None) -> list[Result]:
        return [skill for skill in self._store.active() if skill["session_id"] in (None, session_id)]

    def get(self, name: str, session_id: str | None, *, any_session: bool = False) -> Result:
        skill = self._store.find(check_text("name", name))
        if skill is None or not (any_session or skill["session_id"] in (None, session_id)):
            raise NotFoundError(f"there is no active learned skill named {name!r}")
        return skill

    def revoke(self, name: str, session_id: str | None) -> Result:
        skill = self.get(name, session_id, any_session=session_id is None)
        self._store.revoke(name)
        return skill | {"status": "revoked"}
