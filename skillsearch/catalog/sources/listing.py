"""Finding the skills in one commit of a source."""

import hashlib
import json
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from skillsearch.catalog.git.objects import Node, TooLargeError, Tree, join
from skillsearch.catalog.sources.spec import Source, is_plain_name
from skillsearch.catalog.validation import folder_for, same_name
from skillsearch.errors import NotFoundError, SkillFileError
from skillsearch.loading.discovery import MAX_FOLDER_DEPTH, is_dependency_folder, why_not_searched
from skillsearch.loading.hosts import PROJECT_FOLDERS
from skillsearch.loading.io import MAX_FILE_BYTES, SKILL_FILE, is_skill_file
from skillsearch.loading.skill_file import parse_skill
from skillsearch.render import MAX_DESCRIPTION_CHARS
from skillsearch.skill import Skill

# A source is searched like a skills folder. It is also a repository, so these hidden folders are searched too.
_HOST_FOLDERS = frozenset(folder.partition("/")[0] for folder in PROJECT_FOLDERS) | {".github"}


class SourceSkill(NamedTuple):
    path: str  # of its folder
    blob: str  # of its SKILL.md
    name: str
    description: str
    content_hash: str  # equal for copies of one skill
    hidden: bool


class Listing(NamedTuple):
    """What a source held at its last good sync."""

    commit: str
    synced_at: str
    skills: list[SourceSkill]  # shallowest first
    problems: list[str]
    submodules: list[str]
    ignored: list[str]  # the paths of a plain folder that were left out

    def find(self, wanted: str) -> list[SourceSkill]:
        """The skills that `wanted` means: a name, a folder's name, a path, or all of them. Copies count once."""
        if wanted in ("", "*"):
            found = self.skills
        elif "/" in wanted:
            path = wanted.removeprefix("./").removesuffix("*").strip("/")
            found = [skill for skill in self.skills if skill.path == path and not wanted.endswith("*")]
            found = found or [skill for skill in self.skills if skill.path.startswith(join(path, ""))]
        else:
            found = [skill for skill in self.skills if same_name(wanted, skill.name)]
            found = found or [skill for skill in self.skills if skill.path.rpartition("/")[2] == wanted]
        distinct: dict[str, SourceSkill] = {}
        for skill in found:
            distinct.setdefault(skill.content_hash, skill)
        return list(distinct.values())

    def shared_names(self) -> set[str]:
        """The folder names that several different skills would be installed under."""
        first: dict[str, str] = {}
        named = ((folder_for(skill.name), skill.content_hash) for skill in self.skills)
        return {name for name, content in named if first.setdefault(name, content) != content}


def skill_id(source: str, skill: SourceSkill, by_path: bool) -> str:
    """What to type to install this skill."""
    return f"{source}@{f'./{skill.path}' if by_path else folder_for(skill.name)}"


def list_skills(
    tree: Tree, source: Source, known: Iterable[SourceSkill], parsed: dict[str, Skill]
) -> tuple[list[SourceSkill], list[str], list[str]]:
    """The skills, why others cannot be used, and the submodules. Skills that are not `known` are read into `parsed`."""
    before = {(skill.path, skill.blob): skill for skill in known}
    skills, problems, submodules = [], [], []
    for path, node in _walk(tree, source):
        try:
            if node.is_submodule:
                submodules.append(path)
            elif (path, node.id) in before:
                skills.append(before[path, node.id])
            else:
                data = tree.objects.read(node.id, MAX_FILE_BYTES)
                parsed[node.id] = skill = parse_skill(data, Path(path or source.name, SKILL_FILE)).skill
                description = skill.description[:MAX_DESCRIPTION_CHARS]
                skills.append(SourceSkill(path, node.id, skill.name, description, _content_hash(skill), skill.hidden))
        except (SkillFileError, TooLargeError) as error:
            problems.append(f"{join(path, SKILL_FILE)}: {error}")
    return skills, problems, submodules


def submodule_notice(path: str) -> str:
    return f"{path}: it is a submodule, so its skills are not fetched; add its own repository as a source"


def _content_hash(skill: Skill) -> str:
    content = json.dumps([skill.name, skill.description.split(), skill.hidden, skill.fork]) + skill.body
    return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:32]


def _walk(tree: Tree, source: Source) -> Iterator[tuple[str, Node]]:
    """Each skill's folder with its SKILL.md, and each submodule where a skill could be."""
    top = tree.resolve(source.path)
    if top and top[1].is_submodule:
        raise NotFoundError(submodule_notice(source.path))
    if top is None or not top[1].is_folder:
        raise NotFoundError(f"the repository has no folder {source.path!r}")
    level, seen = [(source.path, top[1])], set()
    for depth in range(MAX_FOLDER_DEPTH + 1):
        below = []
        for path, folder in level:
            entries, own_name = tree.entries(folder), path.rpartition("/")[2]
            file = next((_follow(tree, path, name, entries[name]) for name in entries if is_skill_file(name)), None)
            if file and file.is_file:
                yield path, file
            elif depth and is_dependency_folder(own_name, entries):
                continue
            if folder.id in seen:  # a link back up, or one folder under a million names
                continue
            seen.add(folder.id)
            for name, node in entries.items():
                if node.is_file or not is_plain_name(name):
                    continue
                if name in _HOST_FOLDERS or not why_not_searched(
                    name, own_name, in_root=not depth, in_skill=bool(file)
                ):
                    child = _follow(tree, path, name, node)
                    if child and child.is_folder:
                        below.append((join(path, name), child))
                    elif child and child.is_submodule:
                        yield join(path, name), child
        level = below


def _follow(tree: Tree, folder: str, name: str, node: Node) -> Node | None:
    if not stat.S_ISLNK(node.mode):
        return node
    found = tree.resolve(join(folder, name))
    return found[1] if found else None
