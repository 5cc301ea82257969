"""Creating, changing and deleting the project's own skills."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch.catalog.editing import edit_skill, new_skill, set_keywords
from skillsearch.catalog.export import find_originals, read_manifest, sync_exports
from skillsearch.catalog.project import Project, back_up
from skillsearch.catalog.results import EditResult, EditStatus
from skillsearch.catalog.skill_files import File
from skillsearch.catalog.transaction import Transaction, transaction
from skillsearch.catalog.validation import check_new_name, check_utf8
from skillsearch.errors import CatalogError, InputError, NotFoundError
from skillsearch.frontmatter.fields import as_items, canonical, canonical_fields
from skillsearch.loading.io import SKILL_FILE, read_skill_bytes
from skillsearch.loading.skill_file import read_document
from skillsearch.render import MAX_DESCRIPTION_CHARS
from skillsearch.skill import Skill


class Draft(NamedTuple):
    """The parts of a skill that a caller gives. None leaves a part as it is."""

    name: str
    description: str | None = None
    body: str | None = None
    keywords: Sequence[str] | str | None = None
    frontmatter: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, given: object) -> "Draft":
        if not isinstance(given, Mapping) or "name" not in given or given.keys() - cls._fields:
            raise InputError(f"each skill must be a dict with a name, and no keys but {', '.join(cls._fields)}")
        return cls(**given)

    def apply(self, data: bytes) -> bytes:
        """The SKILL.md `data`, with these parts in it."""
        if self.body is not None:
            check_utf8("body", self.body, may_be_empty=True)
        fields = self.frontmatter or {}
        own = ("name", "description")
        if not isinstance(fields, Mapping) or any(canonical(check_utf8("key", key)) in own for key in fields):
            raise InputError("frontmatter must be a dict of fields other than the name and the description")
        if self.description is not None:
            description = check_utf8("description", self.description, MAX_DESCRIPTION_CHARS).strip()
            fields = {"description": description, **fields}
        edited = edit_skill(data, fields, self.body)
        if self.keywords is None:  # replacing `metadata` leaves the keywords as they are
            lost = [] if _metadata_keywords(edited) else _metadata_keywords(data)
            return set_keywords(edited, lost) if lost else edited
        words = self.keywords.split(",") if isinstance(self.keywords, str) else self.keywords
        if not isinstance(words, Iterable):
            raise InputError("keywords must be a list of words")
        return set_keywords(edited, [check_utf8("keyword", word).strip() for word in words if word != ""])


def write_skills(
    project: Project, drafts: Iterable[Draft], *, create: bool, update: bool, root: Path | None = None
) -> list[EditResult]:
    """Nothing is written unless every draft can be. New skills go in `root`, or in the default host's folder."""
    results: dict[str, EditResult] = {}
    edits: list[tuple[EditResult, Path]] = []
    with transaction(project) as change:
        skills = project.skills()
        for draft in drafts:
            name = check_utf8("name", draft.name)
            if name in results:
                raise InputError(f"the skill {name!r} is given twice")
            if create and name not in skills:
                results[name] = _result(name, "created", _create(change, draft, root or project.skills_folder()))
            elif update:
                path = _file_of(project, skills, name)
                real = project.confine(path)
                before = read_skill_bytes(str(real))
                after = draft.apply(before)
                results[name] = _result(name, "unchanged" if after == before else "updated", path)
                if after != before:
                    change.put_file(real, after)
                    edits.append((results[name], real))
            else:
                raise CatalogError(f"there is already a skill {name!r}, at {skills[name].path}")
        for result, real in edits:
            result["backup"] = back_up(real)
        warnings = sync_exports(change, [Path(result["path"]) for result in results.values()])
    return [{**result, "warnings": warnings} for result in results.values()]


def delete_skill(project: Project, name: str) -> EditResult:
    with transaction(project) as change:
        path = _file_of(project, project.skills(), check_utf8("name", name))
        folder = project.confine(path.parent.parent) / path.parent.name  # a link goes, and what it leads to stays
        if folder in map(Path.resolve, project.skill_roots()):
            raise CatalogError(f"{path} has no folder of its own; delete the file by hand")
        backup = back_up(folder)
        change.drop(folder)
        if folder.parent == project.skills_folder():
            change.lock.skills.pop(folder.name, None)
        return {**_result(name, "deleted", folder), "backup": backup, "warnings": sync_exports(change, [], [folder])}


def _create(change: Transaction, draft: Draft, root: Path) -> Path:
    folder = root / check_new_name(draft.name)
    if draft.description is None:
        raise InputError(f"the new skill {draft.name!r} needs a description")
    if os.path.lexists(folder) or draft.name in change.lock.skills:
        raise CatalogError(f"{folder} is taken, on disk or in the lock file; choose another name")
    change.put(folder, {SKILL_FILE: File(draft.apply(new_skill({"name": draft.name}, "")))}, {})
    return folder / SKILL_FILE


def _file_of(project: Project, skills: Mapping[str, Skill], name: str) -> Path:
    """The skill's SKILL.md: the original's, even where an exported copy is the one that loads."""
    path = skills[name].path if name in skills else None
    if path is None:
        raise NotFoundError(f"the project has no skill {name!r}")
    if path.parent.name not in read_manifest(path.parent.parent):
        return path
    return find_originals(project).by_copy_name.get(path.parent.name, path.parent) / path.name


def _metadata_keywords(data: bytes) -> list[str]:
    metadata = canonical_fields(read_document(data).fields).get("metadata")
    return as_items(canonical_fields(metadata).get("keywords"))


def _result(name: str, status: EditStatus, path: Path) -> EditResult:
    return {"name": name, "status": status, "path": str(path), "backup": None, "warnings": []}
