"""The cached copy of one source: a shallow bare repository, and the listing of its last good sync."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from skillsearch.catalog.access import REMOTE, fetch_environment
from skillsearch.catalog.git import GitError, git_environment, run_git
from skillsearch.catalog.listing import Listed, Listing, list_skills
from skillsearch.catalog.objects import Objects, Tree
from skillsearch.catalog.project import Project
from skillsearch.catalog.source import Source
from skillsearch.errors import CatalogError
from skillsearch.state.learnings import now
from skillsearch.state.trust import Standing
from skillsearch.storage.files import file_lock, write_atomically

LISTING_FILE = "listing-1.json"  # raise the number when its shape, or how skills are found, changes
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
_FIXED_AUTHOR = {  # so that the same files make the same commit
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "skillsearch"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z"))
}


class Mirror:
    def __init__(self, project: Project, source: Source, standing: Standing) -> None:
        self.source, self.standing = source, standing
        self.repository = project.mirrors / hashlib.sha256(source.identity.encode(errors="replace")).hexdigest()[:24]
        self._parsed = project.parsed
        self._listing_path, self._lock_path = self.repository / LISTING_FILE, self.repository.with_suffix(".lock")
        self._folder = project.root / source.url if source.is_local and "://" not in source.url else None

    def listing(self) -> Listing | None:
        try:
            commit, synced_at, skills, problems = json.loads(self._listing_path.read_bytes())
            return Listing(commit, synced_at, [Listed(*skill) for skill in skills], problems)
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
            write_atomically(self._listing_path, [json.dumps(listing).encode()], cache=True)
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
