"""Promoted learnings as skills. Nobody has reviewed them, so each runs only in a child agent."""

import hashlib
import json
from typing import Any

from skillsearch.errors import SkillFileError
from skillsearch.skill import Reading, Scan, Skill
from skillsearch.state.learnings import LearningStore
from skillsearch.storage.places import StrPath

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
