"""The rules for recording, promoting and revoking learned procedures."""

from skillsearch.catalog.checks import MAX_DESCRIPTION_CHARS, check_new_name, check_text
from skillsearch.catalog.project import Project, Result
from skillsearch.errors import CatalogError, NotFoundError
from skillsearch.state.learnings import LearningStore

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
