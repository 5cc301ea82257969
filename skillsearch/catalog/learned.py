"""Supplying learned skills to a service. Every agent imports this module, so it stays light."""

import hashlib
import json
from pathlib import Path
from typing import Any

from skillsearch._util.paths import StrPath
from skillsearch.errors import SkillFileError, StateError
from skillsearch.skill import Notice, Reading, Scan, Skill
from skillsearch.state.learnings import LearningStore

SCOPE = "learned"
PROFILE = "verification"  # the runner profile that they run under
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
        content_hash = _content_hash(row)
        if content_hash == unless:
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
