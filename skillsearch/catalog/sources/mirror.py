"""The cached copy of one source: a shallow bare repository, and the listing of its last good sync."""

import hashlib
import json
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from skillsearch._util.files import file_lock, write_atomically
from skillsearch.catalog.git.objects import Node, Objects, TooLargeError, Tree, join
from skillsearch.catalog.git.run import REMOTE, GitError, fetch_environment, git_environment, run_git
from skillsearch.catalog.project import Project
from skillsearch.catalog.sources.spec import Source, is_plain_name
from skillsearch.errors import CatalogError, NotFoundError, SkillFileError
from skillsearch.loading.discovery import LIVE_DOT_FOLDERS, MAX_FOLDER_DEPTH, SKILLS_FOLDER, is_dependency_folder
from skillsearch.loading.hosts import PROJECT_FOLDERS
from skillsearch.loading.io import MAX_FILE_BYTES, SKILL_FILE, is_skill_file
from skillsearch.loading.skill_file import parse_skill
from skillsearch.skill import Skill
from skillsearch.state.learnings import now
from skillsearch.state.trust import TrustRecord

_HOSTS = frozenset(folder.partition("/")[0] for folder in PROJECT_FOLDERS) | {".github"}


class SourceSkill(NamedTuple):
    path: str  # of its folder
    blob: str  # of its SKILL.md
    name: str
    likeness: str  # equal for copies of one skill
    hidden: bool


class Listing(NamedTuple):
    commit: str
    synced_at: str
    skills: list[SourceSkill]
    problems: list[str]


def list_skills(
    tree: Tree, source: Source, known: Iterable[SourceSkill], parsed: dict[str, Skill]
) -> tuple[list[SourceSkill], list[str]]:
    """The skills, shallowest first, and why others cannot be used. Only what is not `known` is read, into `parsed`."""
    before = {(skill.path, skill.blob): skill for skill in known}
    skills, problems = [], []
    for path, blob in _skill_files(tree, source):
        try:
            if (path, blob) not in before:
                data = tree.objects.read(blob, MAX_FILE_BYTES)
                parsed[blob] = skill = parse_skill(data, Path(path or source.name, SKILL_FILE)).skill
                before[path, blob] = SourceSkill(path, blob, skill.name, _likeness(skill), skill.hidden)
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


LISTING_FILE = "listing-1.json"  # raise the number when its shape, or how skills are found, changes
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
_FIXED_AUTHOR = {  # so that the same files make the same commit
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "skillsearch"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z"))
}


class Mirror:
    def __init__(self, project: Project, source: Source, standing: TrustRecord) -> None:
        self.source, self.standing = source, standing
        self.repository = project.mirrors / hashlib.sha256(source.identity.encode(errors="replace")).hexdigest()[:24]
        self._parsed = project.parsed
        self._listing_path, self._lock_path = self.repository / LISTING_FILE, self.repository.with_suffix(".lock")
        self._folder = project.root / source.url if source.is_local and "://" not in source.url else None

    def listing(self) -> Listing | None:
        try:
            commit, synced_at, skills, problems = json.loads(self._listing_path.read_bytes())
            return Listing(commit, synced_at, [SourceSkill(*skill) for skill in skills], problems)
        except (OSError, ValueError, TypeError):
            return None

    def stamp(self) -> tuple[int, int] | None:
        """Differs after each sync; None before the first."""
        with suppress(OSError):
            status = self._listing_path.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def sync(self) -> Listing:
        """Fetch the newest commit. Replacing the listing is the one step that anybody else sees."""
        with file_lock(self._lock_path):
            before = self.listing()
            if before is None or not self._has(before.commit):
                shutil.rmtree(self.repository, ignore_errors=True)
            commit = self._fetch_newest()
            if before and before.commit == commit:
                listing = before._replace(synced_at=now())
            else:
                with closing(Objects(self.repository)) as objects:
                    tree, known = Tree(objects, commit), before.skills if before else ()
                    listing = Listing(commit, now(), *list_skills(tree, self.source, known, self._parsed))
            self._git("update-ref", "refs/listed", commit)
            write_atomically(self._listing_path, [json.dumps(listing).encode()], private=True, durable=False)
            return listing

    @contextmanager
    def open(self, commit: str) -> Iterator[Tree]:
        """A commit's files, fetched if need be."""
        with file_lock(self._lock_path), closing(Objects(self.repository)) as objects:
            if not self._has(commit):
                try:
                    self._fetch("--depth=1", f"+{commit}:refs/pinned/{commit}")
                except GitError:  # a server may hand out only the tips of its branches
                    self._fetch(f"--depth={2**31 - 1}", "+refs/heads/*:refs/all/*", "+refs/tags/*:refs/all-tags/*")
                if not self._has(commit):
                    raise CatalogError(f"{self.source.url} no longer has the commit {commit}; update the skill")
            yield Tree(objects, commit)

    def remote_refs(self) -> list[str]:
        environment = fetch_environment(self._url, self.standing, self.repository)
        lines = self._git("ls-remote", "--heads", "--tags", REMOTE, env=environment).splitlines()
        return [line.split("/", 2)[2] for line in lines]

    def delete(self) -> None:
        with file_lock(self._lock_path):
            self._listing_path.unlink(missing_ok=True)
            shutil.rmtree(self.repository, ignore_errors=True)

    @property
    def _url(self) -> str:
        return self._folder.resolve().as_uri() if self._folder else self.source.url

    def _fetch_newest(self) -> str:
        folder = self._folder
        if folder and folder.is_dir() and not any((folder / mark).exists() for mark in (".git", "HEAD")):
            return self._commit_folder(folder)
        self._fetch("--depth=1", f"+{self.source.ref or 'HEAD'}:refs/incoming")
        return self._git("rev-parse", "--verify", "refs/incoming^{commit}")

    def _commit_folder(self, folder: Path) -> str:
        if self.standing.named_by != "user":
            raise CatalogError(f"{folder} is a plain folder that you have not added; to read it, add it as a source")
        self._prepare()
        self._git("-C", folder, "--work-tree=.", "-c", "core.autocrlf=false", "add", "--all")
        tree = self._git("write-tree")
        return self._git("commit-tree", "--no-gpg-sign", "-m", "Files", tree, env=git_environment() | _FIXED_AUTHOR)

    def _fetch(self, depth: str, *refspecs: str) -> None:
        self._prepare()
        environment = fetch_environment(self._url, self.standing, self.repository)
        try:
            self._git(*_FETCH, depth, "--", REMOTE, *refspecs, env=environment)
        except CatalogError as error:
            reason = str(error)
            if secret := self.standing.login.rpartition(":")[2]:  # a server can quote it back
                reason = reason.replace(secret, "***").replace(unquote(secret), "***")
            raise type(error)(f"cannot fetch {self.source.url}: {reason}") from None

    def _prepare(self) -> None:
        for stale in self.repository.rglob("*.lock"):  # of a git that was killed: our own lock excludes a live one
            stale.unlink(missing_ok=True)
        run_git("init", "--quiet", "--bare", "--template=", "--object-format=sha1", self.repository)

    def _has(self, commit: str) -> bool:
        try:
            self._git("rev-list", "--quiet", "--objects", "--max-count=1", f"{commit}^{{commit}}")
        except GitError:
            return False
        return True

    def _git(self, *arguments: str | Path, env: dict[str, str] | None = None) -> str:
        return run_git("--git-dir", self.repository, *arguments, env=env)
