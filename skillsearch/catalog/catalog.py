"""`SkillCatalog`: the front of everything that finds, installs and writes a project's skills."""

from typing import Any

from skillsearch.catalog.project import Project
from skillsearch.catalog.promotion import Learnings
from skillsearch.storage.places import StrPath

Result = dict[str, Any]


class SkillCatalog:
    def __init__(self, project_dir: StrPath | None = None, cache_dir: StrPath | None = None) -> None:
        self._project = Project(project_dir, cache_dir)
        self._learnings = Learnings(self._project)

    def record_learning(self, text: str, session_id: str | None = None) -> Result:
        """Store a procedure, for the project or for one session. The result's `id` is what `promote_skill` takes."""
        return self._learnings.record(text, session_id)

    def promote_skill(self, learning_id: str, name: str, description: str) -> Result:
        return self._learnings.promote(learning_id, name, description)

    def list_learning_skills(self, session_id: str | None = None) -> list[Result]:
        """The project's active learned skills, and that session's."""
        return self._learnings.visible(session_id)

    def get_learning_skill(self, name: str, session_id: str | None = None) -> Result:
        return self._learnings.get(name, session_id)

    def revoke(self, name: str, session_id: str | None = None) -> Result:
        """Withdraw a learned skill: with `session_id`, only one that the session sees."""
        return self._learnings.revoke(name, session_id)
