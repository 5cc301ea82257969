"""The cached copy of one source: a shallow bare repository, and the listing of the skills in its last good sync."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.files import evict_unused, file_lock, remove_tree, write_atomically
from skillsearch._util.records import RecordError, read_record
from skillsearch.catalog.git.ignored import find_ignored
from skillsearch.catalog.git.objects import Node, Objects, TooLargeError, Tree, join
from skillsearch.catalog.git.run import REMOTE, GitError, call_git, fetch_environment, neutral_environment, run_git
from skillsearch.catalog.lockfile import read_lock
from skillsearch.catalog.project import Project
from skillsearch.catalog.skill_files import SAMPLE_FILES, SECRET_FILES
from skillsearch.catalog.sources import archive
from skillsearch.catalog.sources.spec import Source, is_plain_name
from skillsearch.catalog.validation import folder_for, same_name
from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillFileError
from skillsearch.frontmatter.fields import metadata_flag
from skillsearch.loading.discovery import MAX_FOLDER_DEPTH, is_dependency_folder, why_not_searched
from skillsearch.loading.hosts import PROJECT_FOLDERS
from skillsearch.loading.io import MAX_FILE_BYTES, SKILL_FILE, is_skill_file
from skillsearch.loading.skill_file import parse_skill
from skillsearch.render import MAX_DESCRIPTION_CHARS
from skillsearch.skill import Skill
from skillsearch.state.learnings import now
from skillsearch.state.trust import TrustRecord

LISTING_FILE = "listing-3.json"  # raise the number when its shape, or how skills are found, changes
SIZE_FILE = "compact-size"  # of the objects, when they last held nothing unneeded
_LEFT_OUT = "\n".join([*SECRET_FILES, *(f"!{glob}" for glob in SAMPLE_FILES)])  # of a plain folder
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
_FIXED_AUTHOR = {  # so that the same files make the same commit
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "skillsearch"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z"))
}
# A source is searched like a skills folder. It is also a repository, so these hidden folders are searched too.
_HOST_FOLDERS = frozenset(folder.partition("/")[0] for folder in PROJECT_FOLDERS) | {".github"}


class SourceSkill(NamedTuple):
    path: str  # of its folder
    blob: str  # of its SKILL.md
    name: str
    description: str
    content_hash: str  # equal for copies of one skill
    hidden: bool
    internal: bool


@dataclass(frozen=True)
class SourceListing:
    """What a source held at its last good sync."""

    commit: str
    synced_at: str
    skills: list[SourceSkill]  # shallowest first
    problems: list[str]
    submodules: list[str]
    ignored: list[str]  # the paths of a plain folder that were left out

    def find(self, wanted: str) -> list[SourceSkill]:
        """The skills that `wanted` means, with their copies: a name, a folder's name, a path, or all of them."""
        if wanted in ("", "*"):
            return self.skills
        if "/" not in wanted:
            found = [skill for skill in self.skills if same_name(wanted, skill.name)]
            return found or [skill for skill in self.skills if skill.path.rpartition("/")[2] == wanted]
        path = folder_in(wanted)
        if path in self.by_path and not wanted.endswith("*"):
            return [self.by_path[path]]
        return [skill for skill in self.skills if skill.path.startswith(join(path, ""))]

    def named(self, name: str) -> list[SourceSkill]:
        """The skills that a host would invoke by this name: their own, or their folder's."""
        return self._by_name.get(name, [])

    @cached_property
    def by_path(self) -> dict[str, SourceSkill]:
        return {skill.path: skill for skill in self.skills}

    @cached_property
    def _by_name(self) -> dict[str, list[SourceSkill]]:
        by_name: dict[str, list[SourceSkill]] = {}
        for skill in self.skills:
            for name in {folder_for(skill.name), skill.path.rpartition("/")[2]}:
                by_name.setdefault(name, []).append(skill)
        return by_name

    @cached_property
    def shared_names(self) -> set[str]:
        """The folder names that several different skills would be installed under."""
        first: dict[str, str] = {}
        named = ((folder_for(skill.name), skill.content_hash) for skill in self.skills)
        return {name for name, content in named if first.setdefault(name, content) != content}


def folder_in(wanted: str) -> str:
    """The folder that `./PATH` or `./PATH/*` names. A skill's name names none."""
    return wanted.removeprefix("./").removesuffix("*").strip("/") if "/" in wanted else ""


def distinct(skills: Iterable[SourceSkill]) -> list[SourceSkill]:
    """The first of each set of copies."""
    first: dict[str, SourceSkill] = {}
    for skill in skills:
        first.setdefault(skill.content_hash, skill)
    return list(first.values())


class Mirror:
    """`record` decides which credentials fetch the source. A sync adds the skills that it reads to `parsed`."""

    def __init__(self, project: Project, source: Source, record: TrustRecord, parsed: dict[str, Skill]) -> None:
        self.source = source
        self.record = record
        self.repository = project.mirrors / hashlib.sha256(source.identity.encode(errors="replace")).hexdigest()[:24]
        self._project = project
        self._parsed = parsed
        self._listing_path = self.repository / LISTING_FILE
        self._folder = project.root / source.url if source.is_local and "://" not in source.url else None
        self._url = self._folder.resolve().as_uri() if self._folder else source.url

    def listing(self) -> SourceListing | None:
        """The last good sync, or None."""
        listing = None
        with suppress(OSError, RecordError):
            listing = read_record(self._listing_path, None, _parse_listing)
            if listing:
                os.utime(self.repository.parent)  # marks the project's mirrors as used
        return listing

    def listing_or_sync(self) -> SourceListing:
        return self.listing() or self.sync()

    def change_token(self) -> tuple[int, int] | None:
        """Differs after each sync; None before the first."""
        with suppress(OSError):
            status = self._listing_path.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def sync(self) -> SourceListing:
        """Fetch the newest commit. Other processes see nothing of it until the listing is replaced."""
        with file_lock(_lock_path(self.repository)):
            before = self.listing()
            if self.repository.exists() and not self._has("refs/listed"):
                remove_tree(self.repository)
            commit, ignored = self._fetch_newest()
            if before and before.commit == commit:
                listing = replace(before, synced_at=now(), ignored=ignored)
            else:
                listing = self._list(commit, ignored, known=before.skills if before else [])
            self._git("update-ref", "refs/listed", commit)
            content = [getattr(listing, field.name) for field in fields(listing)]
            write_atomically(self._listing_path, [json.dumps(content).encode()], private=True, durable=False)
            if not before or before.commit != commit:
                with suppress(CatalogError):
                    self._compact([before.commit] if before else [])
            os.utime(self.repository.parent)
            evict_unused(self.repository.parent.parent)
            return listing

    def require(self, commit: str) -> None:
        """Fetch a commit, unless it is here already."""
        with file_lock(_lock_path(self.repository)):
            if not self._has(commit):
                self._fetch_commit(commit)

    def full_commit(self, prefix: str) -> str | None:
        """The commit that a short id stands for. No server answers that, so the whole history is fetched."""
        with file_lock(_lock_path(self.repository)), suppress(GitError):
            self._fetch_history()
            return self._git("rev-parse", "--verify", f"{prefix}^{{commit}}")
        return None

    def remote_refs(self) -> list[str]:
        """The names of the source's branches and tags."""
        lines = self._git_remote("ls-remote", "--heads", "--tags", REMOTE).splitlines()
        return [line.split("/", 2)[2] for line in lines]

    def delete(self) -> None:
        _delete(self.repository)

    def _list(self, commit: str, ignored: list[str], known: list[SourceSkill]) -> SourceListing:
        """Only the skills that are not `known` are read."""
        listing = SourceListing(commit, now(), skills=[], problems=[], submodules=[], ignored=ignored)
        before = {(skill.path, skill.blob): skill for skill in known}
        with closing(Objects(self.repository)) as objects:
            for path, node in _find_skills(Tree(objects, commit), self.source):
                try:
                    if node.is_submodule:
                        listing.submodules.append(path)
                    else:
                        listing.skills.append(before.get((path, node.id)) or self._read(objects, path, node.id))
                except (SkillFileError, TooLargeError) as error:
                    listing.problems.append(f"{join(path, SKILL_FILE)}: {error}")
        return listing

    def _read(self, objects: Objects, path: str, blob: str) -> SourceSkill:
        skill = parse_skill(objects.read(blob, MAX_FILE_BYTES), Path(path or self.source.name, SKILL_FILE)).skill
        self._parsed[blob] = skill
        content = json.dumps([skill.name, skill.description.split(), skill.hidden, skill.fork]) + skill.body
        digest = hashlib.sha256(content.encode(errors="replace")).hexdigest()[:32]
        description = skill.description[:MAX_DESCRIPTION_CHARS]
        is_internal = metadata_flag(skill.frontmatter, "internal")
        return SourceSkill(path, blob, skill.name, description, digest, skill.hidden, is_internal)

    def _fetch_newest(self) -> tuple[str, list[str]]:
        """The commit, and the paths that were left out of it."""
        if self.source.is_archive:
            return self._commit_archive(), []
        if self._folder and self._is_plain_folder():
            return self._commit_folder(self._folder)
        ref = self.source.ref
        if re.fullmatch("[0-9a-fA-F]{40}", ref):
            if not self._has(ref):
                self._fetch_commit(ref)
        else:
            self._fetch("--depth=1", f"+{ref or 'HEAD'}:refs/incoming")
            ref = "refs/incoming"
        return self._git("rev-parse", "--verify", f"{ref}^{{commit}}"), []

    def _is_plain_folder(self) -> bool:
        folder = self._folder
        return bool(folder and folder.is_dir() and not any((folder / mark).exists() for mark in (".git", "HEAD")))

    def _commit_folder(self, folder: Path) -> tuple[str, list[str]]:
        if self.record.named_by != "user":
            raise CatalogError(f"{folder} is a plain folder that you have not added; to read it, add it as a source")
        if self.source.ref:
            raise InputError(f"{folder} is not a git repository, so it has no ref {self.source.ref!r}")
        self._prepare()
        (self.repository / "info").mkdir(exist_ok=True)
        (self.repository / "info" / "exclude").write_text(_LEFT_OUT)
        (self.repository / "index").unlink(missing_ok=True)  # or a file would stay in it once it is ignored
        environment = neutral_environment() | _FIXED_AUTHOR
        git = partial(self._git, "-C", folder, "--work-tree=.", env=environment)
        git("add", "--all")
        added = git("ls-files", "-z").split("\0")[:-1]
        unwanted = "".join(f"{path}\0" for path in _ignored_from_above(folder, added, self._project.root))
        if unwanted:
            git("update-index", "--force-remove", "-z", "--stdin", stdin=unwanted)
        ignored = git("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
        commit = self._git("commit-tree", "-m", "Files", self._git("write-tree"), env=environment)
        return commit, ignored.split("\0")[:-1]

    def _commit_archive(self) -> str:
        url = self.source.url
        data = archive.read_file(self._folder) if self._folder else archive.download(url, self.record.login)
        self._prepare()
        archive.commit(self.repository, url, data)
        return self._git("rev-parse", "--verify", archive.REF)

    def _fetch_commit(self, commit: str) -> None:
        if self.source.is_archive:
            if self._commit_archive() != commit:
                update = self._project.command("update")
                raise CatalogError(
                    f"{self.source.url} does not have the SHA-256 in the lock; to take it, run: {update}"
                )
        elif not self._is_plain_folder():
            try:
                self._fetch("--depth=1", f"+{commit}:refs/pinned/{commit}")
            except GitError:  # a server may hand out only the tips of its branches
                self._fetch_history()
        if not self._has(commit):
            raise CatalogError(f"{self.source.url} does not have the commit {commit}; update to one that it has")

    def _fetch_history(self) -> None:
        self._fetch(f"--depth={2**31 - 1}", "+refs/heads/*:refs/all/*", "+refs/tags/*:refs/all-tags/*")

    def _fetch(self, depth: str, *refspecs: str) -> None:
        self._prepare()
        try:
            self._git_remote(*_FETCH, depth, "--", REMOTE, *refspecs)
        except CatalogError as error:
            raise type(error)(f"cannot fetch {self.source.url}: {error}") from None

    def _prepare(self) -> None:
        for stale in self.repository.rglob("*.lock"):  # left by a git that was killed: our lock excludes a live one
            stale.unlink(missing_ok=True)
        run_git("init", "--quiet", "--bare", "--template=", "--object-format=sha1", self.repository)

    def _compact(self, in_use: list[str]) -> None:
        """Each time the objects double in size, keep only the newest commit, the locked ones and those `in_use`."""
        size_file = self.repository / SIZE_FILE
        size = self._size()
        try:
            if size <= 2 * int(size_file.read_text()):
                return
        except (OSError, ValueError):  # the first sync
            size_file.write_text(str(size))
            return
        wanted = {*in_use, *(skill.commit for skill in read_lock(self._project.lock_path).skills.values())}
        found = self._git("cat-file", "--batch-check", stdin="".join(f"{commit}\n" for commit in wanted))
        pinned = {f"refs/pinned/{line[:40]}": line[:40] for line in found.splitlines() if " commit " in line}
        others = set(self._git("for-each-ref", "--format=%(refname)").splitlines()) - {"refs/listed", *pinned}
        edits = [f"update {ref} {commit}\n" for ref, commit in pinned.items()] + [f"delete {ref}\n" for ref in others]
        self._git("update-ref", "--stdin", stdin="".join(edits))
        remove_tree(self.repository / "logs")
        self._git("-c", "gc.writeCommitGraph=false", "gc", "--quiet", "--prune=now", env=neutral_environment())
        size_file.write_text(str(self._size()))

    def _size(self) -> int:
        return sum(path.stat().st_size for path in self.repository.glob("objects/*/*"))

    def _has(self, commit: str) -> bool:
        command = ("rev-list", "--quiet", "--objects", "--max-count=1", f"{commit}^{{commit}}")
        status, _, _ = call_git("--git-dir", self.repository, *command)
        return status == 0

    def _git_remote(self, *arguments: str) -> str:
        return self._git(*arguments, env=fetch_environment(self._url, self.record, self.repository))

    def _git(self, *arguments: str | Path, env: dict[str, str] | None = None, stdin: str = "") -> str:
        return run_git("--git-dir", self.repository, *arguments, env=env, stdin=stdin, login=self.record.login)


def delete_other_mirrors(project: Project, keep: Collection[Path]) -> None:
    for repository in project.mirrors.glob("*/"):
        if repository not in keep:
            _delete(repository)


def _parse_listing(content: Any) -> SourceListing:
    listing = SourceListing(*content)
    return replace(listing, skills=[SourceSkill(*skill) for skill in listing.skills])


def _ignored_from_above(folder: Path, paths: list[str], root: Path) -> list[str]:
    """The skills' files that the repository around a plain folder ignores. Its rules may not cover their copies."""
    folder = folder.resolve()
    files = [folder / path for path in paths]
    skills: dict[Path, list[str]] = {file.parent: [] for file in files if is_skill_file(file.name)}
    for file in files:
        for parent in file.parents:
            if parent in skills:
                skills[parent].append(file.relative_to(parent).as_posix())
    ignored = find_ignored(skills, root, personal=False)
    return [(skill / name).relative_to(folder).as_posix() for skill, names in ignored.items() for name in names]


def _delete(repository: Path) -> None:
    with file_lock(_lock_path(repository)):
        (repository / LISTING_FILE).unlink(missing_ok=True)
        remove_tree(repository)


def _lock_path(repository: Path) -> Path:
    return repository.with_suffix(".lock")


def skill_id(source: str, skill: SourceSkill, by_path: bool) -> str:
    """What to type to install this skill."""
    return f"{source}@./{skill.path}" if by_path else f"{source}@{folder_for(skill.name)}"


def submodule_notice(path: str) -> str:
    return f"{path}: it is a submodule, so its skills are not fetched; add its own repository as a source"


def _find_skills(tree: Tree, source: Source) -> Iterator[tuple[str, Node]]:
    """Each skill's folder with its SKILL.md, and each submodule where a skill could be."""
    top = tree.resolve(source.path)
    if top and top.node.is_submodule:
        raise NotFoundError(submodule_notice(source.path))
    if top is None or not top.node.is_folder:
        raise NotFoundError(f"the repository has no folder {source.path!r}")
    level = [(source.path, top.node)]
    seen = set()
    for depth in range(MAX_FOLDER_DEPTH + 1):
        below = []
        for path, folder in level:
            entries = tree.entries(folder)
            own_name = path.rpartition("/")[2]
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
                is_skipped = why_not_searched(name, own_name, in_root=not depth, in_skill=bool(file))
                if is_skipped and name not in _HOST_FOLDERS:
                    continue
                child = _follow(tree, path, name, node)
                if child and child.is_folder:
                    below.append((join(path, name), child))
                elif child and child.is_submodule:
                    yield join(path, name), child
        level = below


def _follow(tree: Tree, folder: str, name: str, node: Node) -> Node | None:
    if not node.is_link:
        return node
    found = tree.resolve(join(folder, name))
    return found.node if found else None
