"""What an install writes: a skill's folder, the licences above it, and its provenance."""

import re
import shlex
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skillsearch.catalog import skill_files
from skillsearch.catalog.git.objects import Objects, TooLargeError, Tree, join
from skillsearch.catalog.git.run import GitError
from skillsearch.catalog.lockfile import COMMIT_CHARS, Lock, Locked
from skillsearch.catalog.skill_files import MAX_SKILL_FILES, PROVENANCE, File, Files, digests_of, too_large
from skillsearch.catalog.sources import archive
from skillsearch.catalog.sources.manager import Sources
from skillsearch.catalog.sources.mirror import Mirror, SourceListing
from skillsearch.catalog.sources.spec import BUILT_IN, is_plain_name
from skillsearch.errors import CatalogError, NotFoundError, SkillSearchError
from skillsearch.loading.io import is_skill_file

BUILT_IN_FOLDER = Path(__file__).parent.parent / "built_in"
# Lock files pin a built-in skill's content, so each version that a release has shipped stays, named by its "commit".
EARLIER_BUILT_INS = BUILT_IN_FOLDER.with_name("built_in_earlier")
MAX_ENTRIES = 4 * MAX_SKILL_FILES  # folders and skipped links count too
MAX_DEPTH = 64
INSTALLED = "Installed by skillsearch."
PULLED = "Pulled with skillsearch."
FORKED = "Forked with skillsearch. This copy takes no updates."
_NOTE = re.compile(r"(.*)\n\nSource: (.*)\nCommit: ([0-9a-f]{40})\nPath: (.*)\nSHA-256: ([0-9a-f]{64})\n")
_LICENCE = re.compile(r"(?i)(?:(?:un)?licen[cs]e|(?:third[-_]party[-_])?notices?|copying)(?:[-.][\w.-]*)?")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Provenance(NamedTuple):
    """PROVENANCE.txt, the note in a skill's folder that says where it came from."""

    heading: str
    url: str
    commit: str
    path: str
    sha256: str = ""  # a fork has none

    def to_file(self) -> File:
        """It holds no date, so that every machine writes the same file."""
        text = f"{self.heading}\n\nSource: {self.url}\nCommit: {self.commit}\nPath: {self.path or '.'}\n"
        if self.sha256:
            text += f"SHA-256: {self.sha256}\n"
        return File(text.encode(errors="backslashreplace"))


def read_provenance(folder: Path) -> Provenance | None:
    """The note of an installed or pulled skill; None if there is none, or somebody has changed it."""
    path = folder / PROVENANCE
    if folder.is_symlink() or path.is_symlink() or not path.is_file():
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        match = _NOTE.fullmatch(file.read(10_000))
    if match is None or match[1] not in (INSTALLED, PULLED):
        return None
    heading, url, commit, skill_path, sha256 = match.groups()
    return Provenance(heading, url, commit, "" if skill_path == "." else skill_path, sha256)


class Package(NamedTuple):
    """A skill's files as they are installed, and their entry for the lock file."""

    files: Files
    entry: Locked
    warnings: list[str]


class PackageReader:
    """Reads any number of skills through one git process for each source. No fetch is tried twice."""

    def __init__(self, sources: Sources) -> None:
        self._project = sources.project
        self._open_mirror = cache(sources.mirror)
        self._listings: dict[str, SourceListing | SkillSearchError] = {}  # by the source's name
        self._objects: dict[Path, Objects] = {}
        self._trees: dict[tuple[Path, str], Tree | CatalogError] = {}
        self._last_listing = cache(Mirror.listing)

    def fetch_newest(self, lock: Lock, skills: Sequence[Locked]) -> None:
        """Prepare `read_newest`, which raises what goes wrong here."""
        self._fetch_listings(lock, skills, Mirror.sync)

    def fetch_locked(self, lock: Lock, skills: Sequence[Locked]) -> None:
        """Prepare `read_locked`, which raises what goes wrong here."""
        self._fetch_listings(lock, skills, Mirror.listing_or_sync)
        for locked in skills:
            mirror = self._mirror(lock, locked)
            if mirror and isinstance(self._listings[locked.source], SourceListing):
                self._fetch_tree(mirror, locked.commit)

    def read(self, mirror: Mirror | None, commit: str, path: str, heading: str = INSTALLED) -> Package:
        """The skill at `path`, in a commit that is fetched if need be; with no mirror, the built-in one."""
        if mirror is None:
            return _read_built_in(commit, path, heading)
        tree = self._fetch_tree(mirror, commit)
        if isinstance(tree, CatalogError):
            raise tree
        listing = self._last_listing(mirror)
        collector = _Collector(tree, path)
        prefix = join(path, "")
        ignored = [name.removeprefix(prefix) for name in listing.ignored if name.startswith(prefix)] if listing else []
        warnings = [f"skipped {name}: git ignores it in the source, or it may hold secrets" for name in ignored]
        note = Provenance(heading, mirror.source.url, commit, path)
        package = _package(collector.files, mirror.source.name, note, collector.warnings + warnings)
        if mirror.source.is_archive:
            digest = archive.digest(tree.objects, commit)
            return package._replace(entry=replace(package.entry, archive_sha256=digest))
        return package

    def read_newest(self, lock: Lock, name: str, locked: Locked) -> Package:
        mirror = self._mirror(lock, locked)
        if mirror is None:
            return self.read(None, "", locked.path)
        listing = self._listings.get(locked.source) or mirror.sync()
        if isinstance(listing, SkillSearchError):
            raise listing
        if any(skill.path == locked.path for skill in listing.skills):
            return self.read(mirror, listing.commit, locked.path)
        hint = "It stays installed"
        if moved := listing.find(name):
            new_id = shlex.quote(f"{locked.source}@./{moved[0].path}")
            hint = f"If it has moved, run: {self._project.command(f'install --force {new_id}')}"
        raise CatalogError(f"{locked.source} no longer has a skill at {locked.path!r}. {hint}")

    def read_locked(self, lock: Lock, locked: Locked) -> Package:
        # The locked commit can outlive its branch and its folder, so only a timeout or a refusal ends it here.
        listing = self._listings.get(locked.source)
        if isinstance(listing, CatalogError) and not isinstance(listing, GitError):
            raise listing
        package = self._read_version(self._mirror(lock, locked), locked)
        if package.entry.sha256 == locked.sha256:
            return package._replace(entry=replace(package.entry, archive_sha256=locked.archive_sha256))
        update = self._project.command("update")
        if locked.source == BUILT_IN:
            raise CatalogError(f"the lock pins a version that this skillsearch lacks; upgrade it, or run: {update}")
        raise CatalogError(f"its files do not have the SHA-256 in the lock; to take them, run: {update}")

    def read_base(self, lock: Lock, locked: Locked, base: Locked | Provenance) -> Files:
        """The version of a skill that was edited; nothing if it cannot be had, so that every overlap is a conflict."""
        with suppress(CatalogError):
            package = self._read_version(self._mirror(lock, locked), base)
            if package.entry.sha256 == base.sha256:
                return package.files
        return {}

    def lies_beside(self, lock: Lock, locked: Locked, path: str) -> bool:
        """Whether `path` leads somewhere from the skill's folder in its repository. Nothing is fetched for this."""
        mirror = self._mirror(lock, locked)
        tree = self._trees.get((mirror.repository, locked.commit)) if mirror else None
        return isinstance(tree, Tree) and tree.resolve(join(locked.path, path)) is not None

    def close(self) -> None:
        for objects in self._objects.values():
            objects.close()

    def _mirror(self, lock: Lock, locked: Locked) -> Mirror | None:
        return None if locked.source == BUILT_IN else self._open_mirror(lock.sources[locked.source])

    def _fetch_listings(self, lock: Lock, skills: Sequence[Locked], fetch: Callable[[Mirror], SourceListing]) -> None:
        for name in sorted({locked.source for locked in skills} - {BUILT_IN}):
            try:
                self._listings[name] = fetch(self._open_mirror(lock.sources[name]))
            except SkillSearchError as error:
                self._listings[name] = error

    def _fetch_tree(self, mirror: Mirror, commit: str) -> Tree | CatalogError:
        key = (mirror.repository, commit)
        if key not in self._trees:
            try:
                mirror.require(commit)
                objects = self._objects.setdefault(mirror.repository, Objects(mirror.repository))
                self._trees[key] = Tree(objects, commit)
            except CatalogError as error:
                self._trees[key] = error
        return self._trees[key]

    def _read_version(self, mirror: Mirror | None, version: Locked | Provenance) -> Package:
        """If its commit is gone, as after a forced push, the newest one may have the same files."""
        try:
            return self.read(mirror, version.commit, version.path)
        except CatalogError:
            if mirror and (listing := mirror.listing()):
                with suppress(CatalogError):
                    files, entry, warnings = self.read(mirror, listing.commit, version.path)
                    if entry.sha256 == version.sha256:
                        del files[PROVENANCE]
                        note = Provenance(INSTALLED, mirror.source.url, version.commit, version.path)
                        return _package(files, entry.source, note, warnings)
            raise


def built_in_names() -> list[str]:
    return sorted(folder.name for folder in BUILT_IN_FOLDER.iterdir() if folder.is_dir())


def _read_built_in(commit: str, name: str, heading: str) -> Package:
    if name not in built_in_names():
        raise NotFoundError(f"there is no built-in skill {name!r}; there is {', '.join(built_in_names())}")
    earlier = EARLIER_BUILT_INS / commit
    folder = earlier if commit and earlier.is_dir() else BUILT_IN_FOLDER / name
    files = {path: File(file.data) for path, file in skill_files.read_folder(folder)[0].items()}
    version = skill_files.skill_digest(digests_of(files))[:COMMIT_CHARS]  # it has no commit, so its content stands in
    return _package(files, BUILT_IN, Provenance(heading, "skillsearch", version, name), [])


def _package(files: Files, source: str, note: Provenance, warnings: list[str]) -> Package:
    for name in [name for name in files if name.partition("/")[0].lower() == PROVENANCE.lower()]:
        free = _free_name(files, name)
        files[free] = files.pop(name)
    digests = digests_of(files)
    sha256 = skill_files.skill_digest(digests)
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
        self._tree = tree
        self._label = path or "the skill"
        self._bytes_left = skill_files.MAX_SKILL_BYTES
        self._entries = 0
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
            mode = skill_files.EXECUTABLE if node.mode & stat.S_IXUSR else skill_files.PLAIN
            self.files[name] = File(self._read(node.id), mode)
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
        if above is None:
            return
        for name in filter(_LICENCE.fullmatch, self._tree.entries(above.node)):
            found = self._tree.resolve(join(folder, name))
            if found and found.node.is_file and is_plain_name(name):
                data = self._read(found.node.id)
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
