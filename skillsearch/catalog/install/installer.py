"""Installing, restoring, verifying and removing skills. Nothing here loses a file that somebody else wrote."""

import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skillsearch.catalog.export import read_manifest, sync_exports
from skillsearch.catalog.git.run import GitError
from skillsearch.catalog.install.package import Package, built_in_package, package_from
from skillsearch.catalog.install.resolve import ResolvedSkill, find_offer
from skillsearch.catalog.lockfile import Lock, Locked
from skillsearch.catalog.project import Project, Result
from skillsearch.catalog.skill_files import (
    LocalWorkError,
    digests_on_disk,
    require_no_work,
    verify_folder,
    write_folder,
)
from skillsearch.catalog.sources.manager import Sources, listing_of
from skillsearch.catalog.sources.spec import BUILT_IN, is_skill_name
from skillsearch.catalog.transaction import DRAFT_PREFIX, Change, changing, current_lock
from skillsearch.catalog.validation import check_text, folder_name
from skillsearch.errors import CatalogError, NotFoundError, SkillSearchError
from skillsearch.loading.io import decode_text, is_skill_file


class Installs:
    def __init__(self, project: Project, sources: Sources) -> None:
        self.project, self.sources = project, sources

    def folder(self, name: str) -> Path:
        return self.project.skills_folder() / name

    def install(self, text: str, force: bool, by_model: bool) -> Result:
        """Without `force`, a skill that the lock holds keeps its source and its version, even if its folder is gone."""
        offer = find_offer(self.project, self.sources, text, by_model)
        with changing(self.project) as change:
            package, locked = self.add_to_lock(change, offer), change.lock.skills.get(offer.name)
            if locked is None or force:
                result = self.place(change, offer.name, package, "installed", force)
                result["warnings"] = package.warnings + self._shadowed(offer.name)
            else:
                self.check_or_back_up(offer.name, locked)
                self._require_as_locked(offer.name, locked, package.entry, by_model)
                result = self.describe(offer.name, locked, "unchanged")
        if result["status"] == "unchanged":
            result = self._restore(change.lock, offer.name, force=False)
        return self.finish(result, offer)

    def restore_all(self, force: bool) -> Result:
        lock = current_lock(self.project)
        return each(lock.skills, lambda name: self.finish(self._restore(lock, name, force)))

    def verify(self) -> Result:
        with changing(self.project) as change:
            skills = [verify_folder(self.folder(name), locked) for name, locked in sorted(change.lock.skills.items())]
        return {"ok": all(skill["status"] in ("ok", "fork") for skill in skills), "skills": skills}

    def remove(self, name: str, force: bool) -> Result:
        with changing(self.project) as change:
            name, locked = find_locked(change.lock, name)
            result = self.describe(name, locked, "removed") | {"backup": self.check_or_back_up(name, locked, force)}
            change.drop(self.folder(name))
            del change.lock.skills[name]
        return self.finish(result)

    def pull(self, text: str, stdout: bool) -> Result:
        name, package, mirror, _ = find_offer(self.project, self.sources, text)
        if mirror:
            self.sources.discard_unless_locked(mirror)
        result = self.describe(name, package.entry, "pulled") | {"path": None, "warnings": package.warnings}
        if stdout:
            return result | {"text": decode_text(package.files[next(filter(is_skill_file, package.files))].data)}
        if os.path.lexists(target := self.project.base / name):
            raise LocalWorkError(f"{target} exists; move it away, or pull in another folder")
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=target.parent) as workspace:
            write_folder(Path(workspace, name), package.files)
            Path(workspace, name).rename(target)
        return result | {"path": str(target)}

    def add_to_lock(self, change: Change, offer: ResolvedSkill) -> Package:
        """Put the offer's source in the lock, and return its package under that source's name there."""
        if offer.mirror is None:
            return offer.package
        self.sources.add_to_lock(change.lock, offer.mirror)
        return offer.package._replace(entry=replace(offer.package.entry, source=offer.mirror.source.name))

    def place(self, change: Change, name: str, package: Package, status: str, force: bool) -> Result:
        is_there_already = digests_on_disk(self.folder(name)) == package.entry.files
        backup = None if is_there_already else self.check_or_back_up(name, change.lock.skills.get(name), force)
        change.put(self.folder(name), package.files)
        change.lock.skills[name] = package.entry
        return self.describe(name, package.entry, status) | {"backup": backup, "warnings": package.warnings}

    def check_or_back_up(self, name: str, locked: Locked | None, force: bool = False) -> str | None:
        """Raise unless the skill's folder can go. With `force` it can, and this returns its backup."""
        folder = self.folder(name)
        if not os.path.lexists(folder):
            return None
        if force:
            return self.project.back_up(folder)
        require_no_work(folder, locked)
        return None

    def finish(self, result: Result, offer: ResolvedSkill | None = None) -> Result:
        if offer and offer.mirror and offer.is_new_source:
            self.sources.remember(offer.mirror)
        return result | {"warnings": result["warnings"] + sync_exports(self.project, [result["name"]])}

    def describe(self, name: str, locked: Locked, status: str) -> Result:
        origin = {"source": locked.source, "commit": locked.commit, "sha256": locked.sha256}
        return {
            "name": name,
            "status": status,
            "path": str(self.folder(name)),
            **origin,
            "backup": None,
            "warnings": [],
        }

    def _restore(self, lock: Lock, name: str, force: bool) -> Result:
        locked = lock.skills[name]
        if locked.fork:
            absent = f"{name} is a fork, and its folder is not here; whoever forked it has to commit it"
            return self.describe(name, locked, "fork") | {"warnings": [] if self.folder(name).exists() else [absent]}
        if verify_folder(self.folder(name), locked)["status"] == "ok":
            return self.describe(name, locked, "unchanged")
        try:
            if not force:
                self.check_or_back_up(name, locked)
        except LocalWorkError as error:
            return self.describe(name, locked, "kept") | {"warnings": [str(error)]}
        if locked.source == BUILT_IN:
            package = built_in_package(locked.path)
        else:
            mirror = self.sources.mirror(lock.sources[locked.source])
            with suppress(GitError, NotFoundError):  # the locked commit can outlive its branch and its folder
                listing_of(mirror, by_model=False)
            package = package_from(mirror, locked.commit, locked.path)
        if package.entry.sha256 != locked.sha256:
            raise CatalogError("its files do not have the SHA-256 in the lock; to take them, run: skillsearch update")
        with changing(self.project) as change:
            require_unmoved(change, name, locked)
            return self.place(change, name, package, "restored", force)

    def _require_as_locked(self, name: str, locked: Locked, offered: Locked, by_model: bool) -> None:
        if locked.fork or (locked.source, locked.path) != (offered.source, offered.path):
            held = "as your own fork" if locked.fork else f"from {locked.source}@./{locked.path}"
            raise CatalogError(f"the lock holds {name} {held}; remove it, or use --force")
        # Trusting a source is not trusting whichever of its commits a cloned lock names.
        if by_model and locked.sha256 != offered.sha256 and verify_folder(self.folder(name), locked)["status"] != "ok":
            raise CatalogError(f"the lock pins another version of {name}; a person can run: skillsearch install")

    def _shadowed(self, name: str) -> list[str]:
        for rival in (root / name for root in self.project.skill_roots()):
            with suppress(CatalogError):  # a damaged manifest is for the export to report
                is_another = rival.is_dir() and rival.resolve() != self.folder(name).resolve()
                if is_another and name not in read_manifest(rival.parent):
                    return [f"the project has another skill of this name, at {rival}; a host uses only one"]
        return []


def find_locked(lock: Lock, name: str) -> tuple[str, Locked]:
    source, _, skill = check_text("name", name).rpartition("@")
    locked = lock.skills.get(folder_name(skill)) if is_skill_name(skill) else None
    if locked is None or source not in ("", locked.source):
        raise NotFoundError(f"{skill!r} is not among the skills that skillsearch installed, so it was left alone")
    return folder_name(skill), locked


def require_unmoved(change: Change, name: str, locked: Locked) -> None:
    now = change.lock.skills.get(name)
    if now is None or (now.source, now.fork) != (locked.source, locked.fork):
        raise CatalogError(f"another process changed {name} meanwhile; try again")


def each(names: Iterable[str], act: Callable[[str], Result]) -> Result:
    """One skill's failure does not hold up the others."""
    skills = []
    for name in sorted(names):
        try:
            skills.append(act(name))
        except (SkillSearchError, OSError) as error:
            skills.append({"name": name, "status": "failed", "error": str(error)})
    return {"ok": all("error" not in skill for skill in skills), "skills": skills}
