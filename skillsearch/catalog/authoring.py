"""Creating, changing and deleting the project's own skills."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import fields as dataclass_fields
from pathlib import Path
from typing import Any

from skillsearch.catalog.change import Change, changing
from skillsearch.catalog.checks import MAX_DESCRIPTION_CHARS, check_new_name, check_text
from skillsearch.catalog.contents import File
from skillsearch.catalog.editing import edit_skill, new_skill
from skillsearch.catalog.export import find_originals, follow_in_hosts, read_manifest
from skillsearch.catalog.project import Project, Result, signal_change
from skillsearch.errors import CatalogError, InputError, NotFoundError
from skillsearch.loading.fields import canonical
from skillsearch.loading.files import SKILL_FILE, read_skill_bytes
from skillsearch.skill import Skill
from skillsearch.storage.files import write_atomically

_OWN_FIELDS = ("name", "description")


@dataclass(frozen=True)
class Draft:
    """What a caller says of a skill. None leaves a part as it is."""

    name: str
    description: str | None = None
    body: str | None = None
    keywords: Sequence[str] | str | None = None
    frontmatter: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, given: object) -> "Draft":
        known = [field.name for field in dataclass_fields(cls)]
        if not isinstance(given, Mapping) or "name" not in given or given.keys() - known:
            raise InputError(f"each skill must be a dict with a name, and no keys but {', '.join(known)}")
        return cls(**given)

    def fields(self) -> dict[str, Any]:
        """The frontmatter to set, once every part is checked."""
        if self.body is not None:
            check_text("body", self.body, may_be_empty=True)
        others = self.frontmatter or {}
        if not isinstance(others, Mapping) or any(canonical(check_text("key", key)) in _OWN_FIELDS for key in others):
            raise InputError("frontmatter must be a dict of fields other than the name and the description")
        fields: dict[str, Any] = {}
        if self.description is not None:
            fields["description"] = check_text("description", self.description, MAX_DESCRIPTION_CHARS).strip()
        if self.keywords is not None:
            words = self.keywords.split(",") if isinstance(self.keywords, str) else self.keywords
            if not isinstance(words, Iterable):
                raise InputError("keywords must be a list of words")
            fields["keywords"] = [check_text("keyword", word).strip() for word in words if word != ""] or None
        return fields | dict(others)


def write_skills(project: Project, drafts: Iterable[Draft], *, create: bool, update: bool) -> list[Result]:
    """Nothing is written unless every draft can be."""
    results: dict[str, Result] = {}
    edits: dict[Path, bytes] = {}
    with changing(project) as change:
        skills = project.skills()
        for draft in drafts:
            name = check_text("name", draft.name)
            if name in results:
                raise InputError(f"the skill {name!r} is given twice")
            if create and name not in skills:
                path, status = _create(project, change, draft), "created"
            elif update:
                path = _file_of(project, skills, name)
                before = read_skill_bytes(str(project.confine(path)))
                if (after := edit_skill(before, draft.fields(), draft.body)) != before:
                    edits[path] = after
                status = "updated" if path in edits else "unchanged"
            else:
                raise CatalogError(f"there is already a skill {name!r}, at {skills[name].path}")
            results[name] = {"name": name, "status": status, "path": str(path), "backup": None}
        for result in results.values():
            if (path := Path(result["path"])) in edits:
                result["backup"] = project.back_up(path.resolve())
                write_atomically(path.resolve(), [edits[path]])
    if edits:
        signal_change(project.skill_roots()[0])
    warnings = follow_in_hosts(project, _top_folders(project, [Path(result["path"]) for result in results.values()]))
    return [result | {"warnings": warnings} for result in results.values()]


def delete_skill(project: Project, name: str) -> Result:
    with changing(project) as change:
        path = _file_of(project, project.skills(), check_text("name", name))
        folder = project.confine(path.parent.parent) / path.parent.name  # a link goes, and what it leads to stays
        if folder in map(Path.resolve, project.skill_roots()):
            raise CatalogError(f"{path} has no folder of its own; delete the file by hand")
        backup = project.back_up(folder)
        change.drop(folder)
        if folder.parent == project.skills_folder():
            change.lock.skills.pop(folder.name, None)
    signal_change(project.skill_roots()[0])
    warnings = follow_in_hosts(project, _top_folders(project, [path]))
    return {"name": name, "status": "deleted", "path": str(folder), "backup": backup, "warnings": warnings}


def _create(project: Project, change: Change, draft: Draft) -> Path:
    folder = project.skills_folder() / check_new_name(draft.name)
    if draft.description is None:
        raise InputError(f"the new skill {draft.name!r} needs a description")
    if os.path.lexists(folder) or draft.name in change.lock.skills:
        raise CatalogError(f"{folder} is taken, on disk or in the lock file; choose another name")
    change.put(folder, {SKILL_FILE: File(new_skill({"name": draft.name} | draft.fields(), draft.body or ""))})
    return folder / SKILL_FILE


def _file_of(project: Project, skills: Mapping[str, Skill], name: str) -> Path:
    """The original's, where an exported copy comes first."""
    path = skills[name].path if name in skills else None
    if path is None:
        raise NotFoundError(f"the project has no skill {name!r}")
    is_copy = path.parent.name in read_manifest(path.parent.parent)
    return find_originals(project).get(path.parent.name, path.parent) / path.name if is_copy else path


def _top_folders(project: Project, files: list[Path]) -> set[str]:
    """The names under which these files may have been exported: a skill inside another goes with that one."""
    return {folder.name for file in files for folder in file.parents if project.root in folder.parents}
