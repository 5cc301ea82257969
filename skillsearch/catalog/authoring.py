"""Creating, changing and deleting the project's own skills."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import fields as dataclass_fields
from pathlib import Path
from typing import Any

from skillsearch._util.files import write_atomically
from skillsearch.catalog.export import find_originals, read_manifest, sync_exports
from skillsearch.catalog.project import Project, Result, signal_change
from skillsearch.catalog.skill_files import File
from skillsearch.catalog.transaction import Change, changing
from skillsearch.catalog.validation import MAX_DESCRIPTION_CHARS, check_new_name, check_text
from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillFileError
from skillsearch.frontmatter.document import parse_frontmatter
from skillsearch.frontmatter.fields import canonical
from skillsearch.loading.io import SKILL_FILE, decode_text, read_skill_bytes, unify_newlines
from skillsearch.skill import Skill

_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)(?!.*--)[A-Za-z][\w .,;()/'-]*(?<! )", re.ASCII)
# What YAML forbids or takes for a line end; and `---`, at which naive loaders split.
_ESCAPED = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|(?<=--)-")
_VALUE_AND_COMMENT = re.compile(r"""[^:]*:\s*(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|([^"'\s].*?))?(\s+#.*)""")


def new_skill(fields: Mapping[str, Any], body: str) -> bytes:
    return edit_skill(b"---\n---\n", fields, body)


def edit_skill(data: bytes, fields: Mapping[str, Any], body: str | None = None) -> bytes:
    """A field set to None is removed. The result is UTF-8, with the file's own line ends."""
    original = decode_text(data)
    text = unify_newlines(original)
    if parse_frontmatter(text).fences is None:
        text = f"---\n---\n\n{text}"
    before = parse_frontmatter(text)
    assert before.fences
    lines, closing = text.split("\n"), before.fences[1] - 1
    if body is not None:
        lines[closing + 1 :] = ["", unify_newlines(body).strip("\n").replace("\0", "\ufffd"), ""] if body else [""]
    keys = {canonical(key): key for key in before.spans}
    spans = {key: before.spans[keys[canonical(key)]] for key in fields if canonical(key) in keys}
    margin = min((re.sub(r"\S.*", "", lines[first - 1]) for first, _ in before.spans.values()), default="")
    additions = [(key, value) for key, value in fields.items() if key not in spans and value is not None]
    lines[closing:closing] = [margin + _line(key, value) for key, value in additions]
    for key, (first, last) in sorted(spans.items(), key=lambda item: item[1], reverse=True):
        own_key = keys[canonical(key)]
        if _as_read(fields[key]) != before.fields.get(own_key):
            comment = _comment(lines[first - 1], before.fields.get(own_key))
            lines[first - 1 : last] = [] if fields[key] is None else [margin + _line(own_key, fields[key]) + comment]
    text = "\n".join(lines)
    _require_fields(text, {keys.get(canonical(key), key): value for key, value in fields.items()}, before.fields)
    try:
        return text.replace("\n", "\r\n" if "\r\n" in original else "\n").encode()
    except UnicodeEncodeError:
        raise InputError("a field holds half of a surrogate pair, which is not text; decode it properly") from None


def _line(key: str, value: Any) -> str:
    if isinstance(value, Mapping) and value:  # the standard's validator refuses the one-line forms
        return "\n  ".join([f"{_scalar(key)}:", *(_line(*item).replace("\n", "\n  ") for item in value.items())])
    if isinstance(value, list | tuple) and value:
        return "\n  - ".join([f"{_scalar(key)}:", *map(_scalar, value)])
    return f"{_scalar(key)}: {_scalar(value)}"


def _scalar(value: Any) -> str:
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    try:
        return _ESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"a field must hold text, numbers, booleans, lists or maps: {error}") from None


def _comment(line: str, value: Any) -> str:
    match = _VALUE_AND_COMMENT.fullmatch(line)
    return match[2] if match and not (match[1] and match[2].strip() in str(value)) else ""


def _as_read(value: Any) -> Any:
    """The parser gives every scalar as text."""
    if isinstance(value, Mapping):
        return {_as_read(key): _as_read(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_read(item) for item in value]
    return value if isinstance(value, str) else _scalar(value)


def _require_fields(text: str, changes: Mapping[str, Any], before: Mapping[str, Any]) -> None:
    """Editing by line can misjudge frontmatter of an odd shape, and then nothing must be written."""
    expected = {key: _as_read(value) for key, value in {**before, **changes}.items() if value is not None}
    try:
        found = parse_frontmatter(text).fields
    except SkillFileError as error:
        raise InputError(f"the skill would not load: {error}") from None
    if found != expected:
        raise CatalogError("the frontmatter cannot be changed without harming other fields; edit the file by hand")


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
    warnings = sync_exports(project, _top_folders(project, [Path(result["path"]) for result in results.values()]))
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
    warnings = sync_exports(project, _top_folders(project, [path]))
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
