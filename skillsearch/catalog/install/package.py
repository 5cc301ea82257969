"""What an install writes: a skill's folder, the licences above it, and its provenance."""

import re
import stat
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skillsearch.catalog.git.objects import Objects, TooLargeError, Tree, join
from skillsearch.catalog.install.provenance import INSTALLED, Provenance
from skillsearch.catalog.lockfile import COMMIT_CHARS, Locked
from skillsearch.catalog.skill_files import (
    EXECUTABLE,
    MAX_SKILL_BYTES,
    MAX_SKILL_FILES,
    PLAIN,
    PROVENANCE,
    File,
    Files,
    digests_of,
    read_folder,
    skill_digest,
    too_large,
)
from skillsearch.catalog.sources.mirror import Mirror
from skillsearch.catalog.sources.spec import BUILT_IN, is_plain_name
from skillsearch.errors import CatalogError, NotFoundError
from skillsearch.loading.io import is_skill_file

BUILT_IN_FOLDER = Path(__file__).parent.parent / "built_in"
# Lock files pin a built-in skill's content, so each version that a release has shipped stays, named by its "commit".
EARLIER_BUILT_INS = BUILT_IN_FOLDER.with_name("built_in_earlier")
MAX_ENTRIES, MAX_DEPTH = 4 * MAX_SKILL_FILES, 64  # folders and skipped links count too
_LICENCE = re.compile(r"(?i)(?:(?:un)?licen[cs]e|(?:third[-_]party[-_])?notices?|copying)(?:[-.][\w.-]*)?")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Package(NamedTuple):
    """A skill's files as they are installed, and their entry for the lock file."""

    files: Files
    entry: Locked
    warnings: list[str]


class PackageReader:
    """Reads any number of skills through one git process for each source."""

    def __init__(self) -> None:
        self._objects: dict[Path, Objects] = {}
        self._trees: dict[tuple[Path, str], Tree | CatalogError] = {}
        self._ignored: dict[Path, list[str]] = {}

    def fetch(self, mirror: Mirror, commit: str) -> Tree | CatalogError:
        """The commit's files, or why they cannot be had. Each commit is tried once."""
        key = mirror.repository, commit
        if key not in self._trees:
            try:
                mirror.require(commit)
                self._trees[key] = Tree(self._objects.setdefault(key[0], Objects(key[0])), commit)
            except CatalogError as error:
                self._trees[key] = error
        return self._trees[key]

    def read(self, mirror: Mirror | None, commit: str, path: str, heading: str = INSTALLED) -> Package:
        """The skill at `path`, in a commit that is fetched if need be; with no mirror, the built-in one."""
        if mirror is None:
            if path not in built_in_names():
                raise NotFoundError(f"there is no built-in skill {path!r}; there is {', '.join(built_in_names())}")
            folder = earlier if commit and (earlier := EARLIER_BUILT_INS / commit).is_dir() else BUILT_IN_FOLDER / path
            files = {name: File(file.data) for name, file in read_folder(folder)[0].items()}
            version = skill_digest(digests_of(files))[:COMMIT_CHARS]  # it has no commit, so its content stands in
            return _package(files, BUILT_IN, Provenance(heading, "skillsearch", version, path), [])
        repository = mirror.repository
        if isinstance(tree := self.fetch(mirror, commit), CatalogError):
            raise tree
        if repository not in self._ignored:
            self._ignored[repository] = listing.ignored if (listing := mirror.listing()) else []
        collector, prefix = _Collector(tree, path), join(path, "")
        ignored = [name.removeprefix(prefix) for name in self._ignored[repository] if name.startswith(prefix)]
        warnings = [f"skipped {name}: git ignores it in the source, or it may hold secrets" for name in ignored]
        note = Provenance(heading, mirror.source.url, commit, path)
        return _package(collector.files, mirror.source.name, note, collector.warnings + warnings)

    def read_locked(self, mirror: Mirror | None, commit: str, path: str, sha256: str) -> Package:
        """One exact version. If its commit is gone, as after a forced push, the newest one may have the same files."""
        try:
            return self.read(mirror, commit, path)
        except CatalogError:
            if mirror and (listing := mirror.listing()):
                with suppress(CatalogError):
                    files, entry, warnings = self.read(mirror, listing.commit, path)
                    if entry.sha256 == sha256:
                        del files[PROVENANCE]
                        note = Provenance(INSTALLED, mirror.source.url, commit, path)
                        return _package(files, entry.source, note, warnings)
            raise

    def lies_beside(self, mirror: Mirror | None, entry: Locked, path: str) -> bool:
        """Whether `path` leads somewhere from the skill's folder in its repository. Nothing is fetched for this."""
        tree = self._trees.get((mirror.repository, entry.commit)) if mirror else None
        return isinstance(tree, Tree) and tree.resolve(join(entry.path, path)) is not None

    def close(self) -> None:
        for objects in self._objects.values():
            objects.close()


def built_in_names() -> list[str]:
    return sorted(folder.name for folder in BUILT_IN_FOLDER.iterdir() if folder.is_dir())


def _package(files: Files, source: str, note: Provenance, warnings: list[str]) -> Package:
    for name in [name for name in files if name.partition("/")[0].lower() == PROVENANCE.lower()]:
        free = _free_name(files, name)
        files[free] = files.pop(name)
    digests = digests_of(files)
    sha256 = skill_digest(digests)
    ours = {PROVENANCE: note._replace(sha256=sha256).to_file()}
    return Package(files | ours, Locked(source, note.commit, note.path, sha256, digests | digests_of(ours)), warnings)


def _free_name(files: Files, name: str) -> str:
    taken = {path.partition("/")[0].lower() for path in files}
    while name.partition("/")[0].lower() in taken:
        name = f"upstream-{name}"
    return name


class _Collector:
    """Copies one skill out of a commit, within the limits."""

    def __init__(self, tree: Tree, path: str) -> None:
        self.files: Files = {}
        self.warnings: list[str] = []
        self._tree, self._label = tree, path or "the skill"
        self._bytes_left, self._entries = MAX_SKILL_BYTES, 0
        self._take(path, "", [])
        if not any(map(is_skill_file, self.files)):
            raise CatalogError(f"there is no skill at {path!r} in the commit {tree.commit}")
        for parent in PurePosixPath(path).parents:
            self._take_licences(str(parent))

    def _take(self, path: str, name: str, inside: list[str]) -> None:
        """Copy what is at `path` in the repository to `name` in the skill; `inside` are the folders being copied."""
        self._entries += 1
        if self._entries > MAX_ENTRIES or len(inside) > MAX_DEPTH:
            raise too_large(self._label)
        real, node = self._tree.resolve(path) or ("", None)
        if node is None:
            self.warnings.append(f"skipped {name}: it links to nothing, or out of the repository")
        elif node.is_file:
            if len(self.files) >= MAX_SKILL_FILES:
                raise too_large(self._label)
            self.files[name] = File(self._read(node.id), EXECUTABLE if node.mode & stat.S_IXUSR else PLAIN)
            if self.files[name].data.startswith(_LFS_POINTER):
                self.warnings.append(f"{name} is a Git LFS pointer; its content was not fetched")
        elif not node.is_folder:
            self.warnings.append(f"skipped {name}: it is a submodule, which is not fetched")
        elif any(PurePosixPath(folder).is_relative_to(real) for folder in inside):
            self.warnings.append(f"skipped {name}: it links to a folder that holds it")
        else:
            for child in self._tree.entries(node):
                if is_plain_name(child):
                    self._take(join(real, child), join(name, child), [*inside, real])
                else:
                    self.warnings.append(f"skipped {join(name, child)!r}: it is not a safe name for a file")

    def _take_licences(self, folder: str) -> None:
        above = self._tree.resolve(folder)
        for name in filter(_LICENCE.fullmatch, self._tree.entries(above[1]) if above else ()):
            found = self._tree.resolve(join(folder, name))
            if found and found[1].is_file and is_plain_name(name):
                data = self._read(found[1].id)
                if name not in self.files or self.files[name].data != data:
                    self.files[_free_name(self.files, name)] = File(data)

    def _read(self, blob: str) -> bytes:
        self._entries += 1
        try:
            data = self._tree.objects.read(blob, self._bytes_left if self._entries <= MAX_ENTRIES else -1)
        except TooLargeError:
            raise too_large(self._label) from None
        self._bytes_left -= len(data)
        return data
