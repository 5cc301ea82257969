"""Which skills a commit holds, by the rules that find them in folders."""

import hashlib
import json
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from skillsearch.catalog.objects import Node, TooLargeError, Tree, join
from skillsearch.catalog.source import Source, is_plain_name
from skillsearch.errors import NotFoundError, SkillFileError
from skillsearch.loading.files import MAX_FILE_BYTES, SKILL_FILE, is_skill_file
from skillsearch.loading.hosts import PROJECT_FOLDERS
from skillsearch.loading.skill_file import parse_skill
from skillsearch.loading.walk import LIVE_DOT_FOLDERS, MAX_FOLDER_DEPTH, SKILLS_FOLDER, is_dependency_folder
from skillsearch.skill import Skill

_HOSTS = frozenset(folder.partition("/")[0] for folder in PROJECT_FOLDERS) | {".github"}


class Listed(NamedTuple):
    path: str  # of its folder
    blob: str  # of its SKILL.md
    name: str
    likeness: str  # equal for copies of one skill
    hidden: bool


class Listing(NamedTuple):
    commit: str
    synced_at: str
    skills: list[Listed]
    problems: list[str]


def list_skills(
    tree: Tree, source: Source, known: Iterable[Listed], parsed: dict[str, Skill]
) -> tuple[list[Listed], list[str]]:
    """The skills, shallowest first, and why others cannot be used. Only what is not `known` is read, into `parsed`."""
    before = {(skill.path, skill.blob): skill for skill in known}
    skills, problems = [], []
    for path, blob in _skill_files(tree, source):
        try:
            if (path, blob) not in before:
                data = tree.objects.read(blob, MAX_FILE_BYTES)
                parsed[blob] = skill = parse_skill(data, Path(path or source.name, SKILL_FILE)).skill
                before[path, blob] = Listed(path, blob, skill.name, _likeness(skill), skill.hidden)
            skills.append(before[path, blob])
        except (SkillFileError, TooLargeError) as error:
            problems.append(f"{join(path, SKILL_FILE)}: {error}")
    return skills, problems


def _likeness(skill: Skill) -> str:
    essence = json.dumps([skill.name, skill.description.split(), skill.hidden, skill.fork]) + skill.body
    return hashlib.sha256(essence.encode(errors="replace")).hexdigest()[:32]


def _skill_files(tree: Tree, source: Source) -> Iterator[tuple[str, str]]:
    top = tree.resolve(source.path)
    if top is None or not top[1].is_folder:
        raise NotFoundError(f"the repository has no folder {source.path!r}")
    level, seen = [(source.path, top[1])], set()
    for _ in range(MAX_FOLDER_DEPTH + 1):
        below = []
        for path, folder in level:
            entries, own_name = tree.entries(folder), path.rpartition("/")[2]
            file = next((_followed(tree, path, name, entries[name]) for name in entries if is_skill_file(name)), None)
            if file and file.is_file:
                yield path, file.id
            elif is_dependency_folder(own_name, entries):
                continue
            if folder.id in seen:  # a link back up, or one folder under a million names
                continue
            seen.add(folder.id)
            for name, node in entries.items():
                is_open = name[0:1] != "." or name in LIVE_DOT_FOLDERS
                is_entered = name in (SKILLS_FOLDER, *_HOSTS) or (is_open and (not file or own_name == SKILLS_FOLDER))
                child = _followed(tree, path, name, node) if is_entered and is_plain_name(name) else None
                if child and child.is_folder:
                    below.append((join(path, name), child))
        level = below


def _followed(tree: Tree, folder: str, name: str, node: Node) -> Node | None:
    if not stat.S_ISLNK(node.mode):
        return node
    found = tree.resolve(join(folder, name))
    return found[1] if found else None
