"""Bringing installed skills up to their sources' newest commits."""

import difflib
import os
from pathlib import Path

from skillsearch.catalog.install.installer import Installs, each, find_locked, require_unmoved
from skillsearch.catalog.install.package import Package, built_in_package, package_from
from skillsearch.catalog.install.resolve import matching
from skillsearch.catalog.lockfile import Locked
from skillsearch.catalog.project import Result
from skillsearch.catalog.skill_files import PROVENANCE, compare, digests_on_disk
from skillsearch.catalog.sources.mirror import Listing
from skillsearch.catalog.sources.spec import BUILT_IN
from skillsearch.catalog.transaction import changing, current_lock
from skillsearch.errors import CatalogError, SkillSearchError

MAX_DIFFED_BYTES = 200_000


class Update:
    """One run, which syncs each source at most once."""

    def __init__(self, installs: Installs, force: bool, dry_run: bool) -> None:
        self._installs, self._force, self._dry_run = installs, force, dry_run
        self._lock = current_lock(installs.project)
        self._synced: dict[str, Listing | SkillSearchError] = {}

    def all(self) -> Result:
        return each(self._lock.skills, self.one)

    def one(self, name: str) -> Result:
        installs = self._installs
        name, locked = find_locked(self._lock, name)
        if locked.fork:
            return installs.describe(name, locked, "fork")
        package = self._newest(name, locked)
        with changing(installs.project) as change:
            require_unmoved(change, name, locked)
            folder = installs.folder(name)
            digests = digests_on_disk(folder)
            is_wanted = not digests or (self._force and digests != locked.files)
            if _is_same(package, locked, folder) and not is_wanted:
                return installs.describe(name, locked, "unchanged")
            changes = _changes(folder, digests, package) | {"previous_commit": locked.commit}
            if self._dry_run:
                return installs.describe(name, package.entry, "outdated") | changes
            result = installs.place(change, name, package, "updated", self._force) | changes
        return installs.finish(result)

    def _newest(self, name: str, locked: Locked) -> Package:
        if locked.source == BUILT_IN:
            return built_in_package(locked.path)
        mirror = self._installs.sources.mirror(self._lock.sources[locked.source])
        if locked.source not in self._synced:
            try:
                self._synced[locked.source] = mirror.sync()
            except SkillSearchError as error:
                self._synced[locked.source] = error
        if isinstance(listing := self._synced[locked.source], SkillSearchError):
            raise listing
        if not matching(listing, f"./{locked.path}"):
            moved = [f"{locked.source}@./{skill.path}" for skill in matching(listing, name)]
            hint = f"If it has moved, run: skillsearch install --force {moved[0]}" if moved else "It stays installed"
            raise CatalogError(f"{locked.source} no longer has a skill at {locked.path!r}. {hint}")
        return package_from(mirror, listing.commit, locked.path)


def _is_same(package: Package, locked: Locked, folder: Path) -> bool:
    """Digests leave out the executable bit, which Windows does not have."""
    scripts = [folder / path for path, file in package.files.items() if file.executable]
    lacks_a_bit = any(script.is_file() and not os.access(script, os.X_OK) for script in scripts)
    return package.entry.sha256 == locked.sha256 and not lacks_a_bit


def _changes(folder: Path, digests: dict[str, str], package: Package) -> Result:
    before, after = ({p: d for p, d in side.items() if p != PROVENANCE} for side in (digests, package.entry.files))
    changed, removed, added = compare(before, after).values()
    diff = ""
    for path in sorted(changed + added):
        old = (folder / path).read_bytes() if before.get(path) else b""
        diff += _diff(path, old, package.files[path].data)
    return {"changed": changed, "added": added, "removed": removed, "diff": diff}


def _diff(path: str, *versions: bytes) -> str:
    if any(b"\0" in data or len(data) > MAX_DIFFED_BYTES for data in versions):
        return ""
    old, new = (data.decode(errors="replace").splitlines() for data in versions)
    return "".join(f"{line}\n" for line in difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm=""))
