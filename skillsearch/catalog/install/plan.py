"""Deciding what a command does to each skill. Planning writes nothing, so a dry run is the plan alone."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from skillsearch.catalog import skill_files
from skillsearch.catalog.editing import edit_skill
from skillsearch.catalog.export import read_manifest
from skillsearch.catalog.install import local as on_disk
from skillsearch.catalog.install.local import LocalSkill, Merge, merge_modes, name_some, plan_merge, unified_diff
from skillsearch.catalog.install.package import FORKED, Package, PackageReader, Provenance, read_provenance
from skillsearch.catalog.install.resolve import ResolvedSkill, Resolver
from skillsearch.catalog.lockfile import Lock, Locked
from skillsearch.catalog.policy import PERSON, Policy
from skillsearch.catalog.project import Project, back_up
from skillsearch.catalog.results import ChangeStatus
from skillsearch.catalog.skill_files import PROVENANCE, CopyReader, Digests, Files, digests_of, file_digest
from skillsearch.catalog.sources.spec import BUILT_IN
from skillsearch.catalog.transaction import Transaction
from skillsearch.errors import CatalogError, SkillSearchError
from skillsearch.loading.facts import STOPS_INSTALL, Fact, find_facts, new_facts
from skillsearch.loading.io import is_skill_file


@dataclass(frozen=True)
class InstallOptions:
    """What the caller chose for one command. See `SkillCatalog.install`."""

    force: bool = False
    dry_run: bool = False
    policy: Policy = PERSON
    alone: bool = False


@dataclass
class SkillPlan:
    """What is to happen to one skill's folder and to its entry in the lock file, unless there is an `error`."""

    folder: Path
    status: ChangeStatus
    entry: Locked
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # further keys of its `SkillChange`
    error: str = ""
    files: Files = field(default_factory=dict)  # the version to write
    merge: Merge | None = None  # how that version is combined with local edits
    new_note: bytes | None = None  # a fork in place changes only its provenance
    present: Digests = field(default_factory=dict)  # what the folder must still hold when it is replaced
    keeps_runtime: bool = False  # it is the same skill, so the folder's runtime files stay
    needs_backup: bool = False
    backup: str | None = None

    @classmethod
    def of(cls, folder: Path, status: ChangeStatus, package: Package) -> "SkillPlan":
        files, entry, warnings = package
        return cls(folder, status, entry, list(warnings), {"facts": _facts(files)}, files=files)

    @property
    def is_change(self) -> bool:
        return self.status in ("installed", "restored", "updated", "merged", "forked", "removed", "accepted")

    @property
    def writes(self) -> bool:
        return self.is_change and not self.error

    def apply(self, change: Transaction) -> None:
        if self.needs_backup:
            self.backup = back_up(self.folder, self.present)
        if self.status == "removed":
            change.drop(self.folder, self.present)
            change.lock.skills.pop(self.folder.name, None)
            return
        if self.merge:
            write = partial(self.merge.write_draft, self.folder, self.present)
            change.put_draft(self.folder, write, self.present, keeps_runtime=True)
        elif self.new_note is not None:
            change.put_file(self.folder / PROVENANCE, self.new_note)
        elif self.status != "accepted":
            change.put(self.folder, self.files, self.present, self.keeps_runtime)
        change.lock.skills[self.folder.name] = self.entry


@dataclass
class Planner:
    """Plans against one reading of the lock file, to which it adds only sources. No edit goes without a backup."""

    project: Project
    lock: Lock
    packages: PackageReader
    options: InstallOptions

    def install(self, skills: Sequence[ResolvedSkill], resolver: Resolver) -> list[SkillPlan]:
        """Without `force`, a skill that is in the lock file keeps its source and its version."""
        waiting = list(self._by_folder(skills).items())
        taken = {name for name, _ in waiting}
        plans = []
        for name, skill in waiting:  # grows by the siblings
            package = self._read_and_add_source(skill)
            plan = self._install(name, skill, package)
            plans.append(plan)
            if skill.needed_by:
                plan.details["needed_by"] = skill.needed_by
            in_source = partial(self.packages.lies_beside, self.lock, package.entry)
            for sibling in resolver.siblings(skill, package.files, in_source):
                if sibling.name in taken or self._has(sibling):
                    continue
                if self.options.alone:
                    plan.warnings.append(f"{name} needs {sibling.name}, which is not installed")
                else:
                    taken.add(sibling.name)
                    waiting.append((sibling.name, sibling))
        for plan in plans:
            plan.warnings = list(dict.fromkeys(plan.warnings))
        return plans

    def restore_all(self) -> list[SkillPlan]:
        restored = self._each_locked(self._restore)
        return restored + [self._remove_dropped(name) for name in on_disk.dropped_from_lock(self.project, self.lock)]

    def update(self, texts: Sequence[str] | None) -> list[SkillPlan]:
        if texts is None:
            return self._each_locked(self._update)
        return [self._update(local, locked) for local, locked in self._find_each(texts)]

    def remove(self, texts: Sequence[str]) -> list[SkillPlan]:
        found = self._find_each(texts)
        callers = on_disk.find_callers(self.project, [local.folder for local, _ in found])
        plans = []
        for local, locked in found:
            names = callers[local.folder]
            warnings = [f"{local.folder.name} is still needed by {name_some(names)}"] if names else []
            plans.append(self._make_room(SkillPlan(local.folder, "removed", locked, warnings), local))
        return plans

    def accept(self, texts: Sequence[str]) -> list[SkillPlan]:
        return [self._accept(local, locked) for local, locked in self._find_each(texts)]

    def fork_from_source(self, skill: ResolvedSkill, new_name: str | None) -> SkillPlan:
        plan = SkillPlan.of(self._folder(new_name or skill.name), "forked", self._read_and_add_source(skill))
        self._review(plan, plan.details["facts"], skill.id)
        return plan if plan.error else self._fork(plan, new_name)

    def fork_installed(self, text: str, new_name: str | None) -> SkillPlan:
        """The skill is forked as it is now, with its edits."""
        local, locked = self._find(text)
        in_place = new_name in (None, local.folder.name)
        if in_place:
            files, warnings = skill_files.read_folder(local.folder, counted=local.digests)
        else:
            files, warnings = CopyReader([local.folder], self.project.root).read(local.folder)
        plan = SkillPlan.of(self._folder(new_name or local.folder.name), "forked", Package(files, locked, warnings))
        return self._fork(plan, new_name, in_place)

    # One skill

    def _install(self, name: str, skill: ResolvedSkill, package: Package) -> SkillPlan:
        local = self._local(name)
        locked = local.locked
        if locked is None or self.options.force:
            plan = SkillPlan.of(local.folder, "installed", package)
            plan.warnings += self._shadow_warnings(name)
            self._review(plan, plan.details["facts"], skill.id)
            return self._replace(plan, local)
        is_same = (locked.source, locked.path) == (package.entry.source, package.entry.path)
        if skill.by_wildcard and is_same:  # an edit or a fork must not keep a source's newer skills out
            return self._restore(local, locked)
        if local.has_work and not (is_same and local.is_as_locked):
            return SkillPlan(local.folder, "failed", locked, error=local.why_left_alone())
        if locked.fork or not is_same:
            held = "as your own fork" if locked.fork else f"from {locked.source}@./{locked.path}"
            error = f"the lock holds {name} {held}; remove it, or use --force"
            return SkillPlan(local.folder, "failed", locked, error=error)
        if local.is_as_locked:
            return SkillPlan(local.folder, "unchanged", locked, details={"facts": _facts(local.read())})
        if locked.sha256 != package.entry.sha256:
            self.options.policy.check_old_version(name)
        plan = self._restore(local, locked)
        self.options.policy.check_facts(plan.details.get("facts", []), skill.id)
        return plan

    def _restore(self, local: LocalSkill, locked: Locked) -> SkillPlan:
        """Hidden text does not stop this: whoever put the skill in the lock file has accepted it."""
        folder = local.folder
        if locked.fork:
            absent = f"{folder.name} is a fork, and its folder is not here; whoever forked it has to commit it"
            return SkillPlan(folder, "fork", locked, [] if folder.exists() else [absent])
        if local.is_as_locked:
            return SkillPlan(folder, "unchanged", locked)
        if locked.accepted_edits:
            return self._leave_to_git(local, locked)
        if local.has_work and not self.options.force:
            return SkillPlan(folder, "kept", locked, [local.why_left_alone()])
        package = self.packages.read_locked(self.lock, locked)
        read_base = cache(partial(self.packages.read_base, self.lock, locked, local.note or locked))
        package = self._with_local_modes(package, local, read_base)
        return self._replace(SkillPlan.of(folder, "restored", package), local)

    def _leave_to_git(self, local: LocalSkill, locked: Locked) -> SkillPlan:
        """The lock file has only the digests of accepted edits, and the version without them is not the team's."""
        reset = self.project.command(f"install {local.folder.name} --force")
        fault = f"{local.folder} is not as the lock accepts it, and only git has those edits"
        message = f"{fault}. Restore it from git, or to drop them, run: {reset}"
        if local.digests:
            return SkillPlan(local.folder, "kept", locked, [message])
        return SkillPlan(local.folder, "failed", locked, error=message)

    def _remove_dropped(self, name: str) -> SkillPlan:
        """Its own note stands in for its entry. It is always backed up, as no lock file says where to get it again."""
        folder = self._folder(name)
        note = read_provenance(folder)
        assert note
        entry = Locked(note.url, note.commit, note.path, note.sha256, {})
        local = LocalSkill(folder, entry)
        if local.has_work and not self.options.force:
            advice = f"To keep it as your own, delete its {PROVENANCE}; to remove it and keep a backup, use --force"
            return SkillPlan(folder, "kept", entry, [f"{folder} is no longer in the lock, and has edits. {advice}"])
        return SkillPlan(folder, "removed", entry, present=local.digests, needs_backup=True)

    def _update(self, local: LocalSkill, locked: Locked) -> SkillPlan:
        if locked.fork:
            return SkillPlan(local.folder, "fork", locked)
        package = self.packages.read_newest(self.lock, local.folder.name, locked)
        local = LocalSkill(local.folder, locked, package.files)
        if locked.accepted_edits and not local.digests and not self.options.force:
            return self._leave_to_git(local, locked)
        note = local.note
        # After a colleague's update, the folder can hold another version than the lock file.
        is_behind = note is not None and note.sha256 != locked.sha256
        base = note if note and (is_behind or note.commit != locked.commit) else locked
        read_base = cache(partial(self.packages.read_base, self.lock, locked, base))
        package = self._with_local_modes(package, local, read_base)

        is_newer = package.entry.sha256 != locked.sha256
        is_reset = self.options.force and (local.digests != locked.files or locked.accepted_edits)
        if local.digests and not (is_newer or is_behind or is_reset or local.differing_in_mode(package.files)):
            return SkillPlan(local.folder, "unchanged", locked)

        old = local.read()
        new = package.files
        merge = None
        if old and local.has_work and not self.options.force:
            merge = plan_merge(local, digests_of(read_base()) if is_behind else locked.files, read_base, new)
            if not merge.conflicts:
                new = {path: file for path, file in old.items() if path not in merge.removed} | merge.written
        status: ChangeStatus = "merged" if merge else "updated"
        details = _describe_update(locked, old, new)
        entry = package.entry
        if not self.options.force:
            entry = replace(entry, accepted_edits=_still_accepted(locked, local.digests, digests_of(new), entry.files))
        plan = SkillPlan(local.folder, status, entry, package.warnings, details, files=package.files)
        self._review(plan, details["new_facts"] if is_newer or old else [], local.folder.name)
        if merge is None:
            return self._replace(plan, local)
        if merge.conflicts and not plan.error:
            conflicts = name_some(merge.conflicts)
            plan.error = local.why_left_alone(f"has local edits that conflict with the update ({conflicts})")
        return replace(plan, merge=merge, present=local.digests, needs_backup=True)

    def _accept(self, local: LocalSkill, locked: Locked) -> SkillPlan:
        folder = local.folder
        if locked.fork or local.is_as_locked:
            return SkillPlan(folder, "fork" if locked.fork else "unchanged", locked)
        changed, removed, added = skill_files.compare(locked.files, local.digests)
        edits = {path: local.digests.get(path) for path in sorted([*changed, *removed, *added])}
        plan = SkillPlan(folder, "accepted", replace(locked, accepted_edits=edits))
        if not any(map(is_skill_file, local.digests)) or (local.note and local.note.sha256 != locked.sha256):
            advice = self.project.command(f"update {folder.name}")
            return replace(plan, error=f"{folder} does not hold the locked version; first run: {advice}")
        shared = CopyReader([folder], self.project.root).read(folder)[0]
        unshared = [path for path in (*changed, *added) if not local.digests[path] or path not in shared]
        if unshared:
            fault = f"a link, a secret or a file that git ignores cannot be accepted ({name_some(unshared)})"
            return replace(plan, error=f"{fault}; remove it, or name it in the skill's .gitignore")
        facts = [fact for fact in _facts(shared) if fact["file"] in edits]
        plan.details = {"changed": changed, "added": added, "removed": removed, "facts": facts}
        plan.warnings = [f"the lock holds only digests, so commit {folder} with it"] if edits else []
        self._review(plan, facts, folder.name)
        return plan

    def _fork(self, plan: SkillPlan, new_name: str | None, in_place: bool = False) -> SkillPlan:
        """Turn a plan that holds the original into one that holds its fork."""
        origin = plan.entry
        entry = replace(origin, fork=True, files={}, accepted_edits={})
        files = dict(plan.files)
        if PROVENANCE not in files or file_digest(files[PROVENANCE].data) == origin.files.get(PROVENANCE):
            source = self.lock.sources.get(origin.source)
            note = Provenance(FORKED, source.url if source else "skillsearch", origin.commit, origin.path)
            files[PROVENANCE] = note.to_file()
        if in_place:
            return replace(plan, entry=entry, files={}, new_note=files[PROVENANCE].data)
        taken = self.lock.skills.get(plan.folder.name)
        if os.path.lexists(plan.folder) or (taken and (taken.source, taken.path) != (origin.source, origin.path)):
            raise CatalogError(f"there is already a skill at {plan.folder}; give the fork another name")
        skill_file = next(filter(is_skill_file, files), None)
        if skill_file and new_name:
            renamed = edit_skill(files[skill_file].data, {"name": new_name})
            files[skill_file] = files[skill_file]._replace(data=renamed)
        return replace(plan, entry=entry, files=files)

    # Checks

    def _review(self, plan: SkillPlan, facts: list[Fact], typed: str) -> None:
        """Refuse the plan if a skill with these facts may not be written."""
        self.options.policy.check_facts(facts, typed)
        places = dict.fromkeys(f"{fact['file']}:{fact['line']}" for fact in facts if fact["kind"] in STOPS_INSTALL)
        if places and not self.options.force:
            found = f"it holds invisible text that a model reads and a person cannot see ({name_some(list(places))})"
            plan.error = f"{found}. To take it all the same, use --force"

    def _replace(self, plan: SkillPlan, local: LocalSkill) -> SkillPlan:
        """Another skill of the same name does not get the runtime files, which may hold secrets."""
        if plan.error or local.noted_version == plan.entry.sha256:  # then nothing is lost
            return replace(plan, present=local.digests, keeps_runtime=True)
        locked = local.locked
        is_same = locked is not None and (locked.source, locked.path) == (plan.entry.source, plan.entry.path)
        return self._make_room(replace(plan, keeps_runtime=is_same), local)

    def _make_room(self, plan: SkillPlan, local: LocalSkill) -> SkillPlan:
        """Let the plan take the folder away if it holds nobody's work, or with `force` after a backup."""
        if local.has_work and not self.options.force:
            return replace(plan, error=local.why_left_alone())
        loses_data = not plan.keeps_runtime and skill_files.has_runtime_data(local.folder, local.digests)
        return replace(plan, present=local.digests, needs_backup=self.options.force or loses_data)

    def _with_local_modes(self, package: Package, local: LocalSkill, read_base: Callable[[], Files]) -> Package:
        if self.options.force:
            return package
        return package._replace(files=merge_modes(local, read_base, package.files))

    def _shadow_warnings(self, name: str) -> list[str]:
        for root in self.project.skill_roots():
            other = root / name
            with suppress(CatalogError):  # a damaged manifest is for the export to report
                is_another = other.is_dir() and other.resolve() != self._folder(name).resolve()
                if is_another and name not in read_manifest(root):
                    return [f"there is another skill of this name, at {other}; a host uses only one"]
        return []

    # Finding and reading skills

    def _by_folder(self, skills: Sequence[ResolvedSkill]) -> dict[str, ResolvedSkill]:
        """Each skill once. One that is in the lock file keeps the folder that it has."""
        folders: dict[str, ResolvedSkill] = {}
        for skill in skills:
            first = folders.setdefault(self._locked_folders.get(skill.origin, skill.name), skill)
            if first.origin != skill.origin:
                advice = f"choose {shlex.quote(first.id)} or {shlex.quote(skill.id)}"
                raise CatalogError(f"two different skills are named {skill.name}, so nothing was installed; {advice}")
        return folders

    @cached_property
    def _locked_folders(self) -> dict[tuple[str, str], str]:
        return {
            (self.lock.sources[locked.source].identity, locked.path): name
            for name, locked in self.lock.skills.items()
            if not locked.fork and locked.source != BUILT_IN
        }

    def _has(self, skill: ResolvedSkill) -> bool:
        """Whether the project has this skill or another of its name, which a sibling never replaces."""
        is_locked = skill.name in self.lock.skills or skill.origin in self._locked_folders
        return is_locked or any(os.path.lexists(root / skill.name) for root in self.project.skill_roots())

    def _each_locked(self, plan_one: Callable[[LocalSkill, Locked], SkillPlan]) -> list[SkillPlan]:
        """One skill's failure does not hold up the others."""
        plans = []
        for name, locked in sorted(self.lock.skills.items()):
            try:
                plans.append(plan_one(self._local(name), locked))
            except (SkillSearchError, OSError) as error:
                plans.append(SkillPlan(self._folder(name), "failed", locked, error=str(error)))
        return plans

    def _read_and_add_source(self, skill: ResolvedSkill) -> Package:
        """The package's entry gets the name that its source has in the lock file."""
        try:
            package = self.packages.read(skill.mirror, skill.commit, skill.path)
        except CatalogError as error:
            if skill.needed_by:
                raise CatalogError(f"{error}. {skill.needed_by} needs it; to go without, use --alone") from None
            raise
        if skill.mirror is None:
            return package
        source = self.lock.add_source(skill.mirror.source)
        return package._replace(entry=replace(package.entry, source=source.name))

    def _find(self, text: str) -> tuple[LocalSkill, Locked]:
        name = on_disk.find_locked(self.project, self.lock, text)
        return self._local(name), self.lock.skills[name]

    def _find_each(self, texts: Sequence[str]) -> list[tuple[LocalSkill, Locked]]:
        """Each skill once, however it was spelled."""
        return list({local.folder: (local, locked) for local, locked in map(self._find, texts)}.values())

    def _local(self, name: str) -> LocalSkill:
        return LocalSkill(self._folder(name), self.lock.skills.get(name))

    def _folder(self, name: str) -> Path:
        return self.project.skills_folder() / name


def _still_accepted(locked: Locked, before: Digests, after: Digests, upstream: Digests) -> dict[str, str | None]:
    """A file that was as accepted before an update is accepted as it is after it. Any other edit stays unaccepted."""
    edits = {
        path: after.get(path) if before.get(path) == digest else digest
        for path, digest in locked.accepted_edits.items()
    }
    return {path: digest for path, digest in edits.items() if digest != upstream.get(path)}


def _describe_update(locked: Locked, old: Files, new: Files) -> dict[str, Any]:
    unnoted = {PROVENANCE: ""}  # the same on both sides, so that the note is no change
    changed, removed, added = skill_files.compare(digests_of(old) | unnoted, digests_of(new) | unnoted)
    versions = {path: (old[path].data if path in old else b"", new[path].data) for path in sorted(changed + added)}
    facts = _facts(new)
    return {
        "facts": facts,
        "previous_commit": locked.commit,
        "changed": changed,
        "added": added,
        "removed": removed,
        "diff": unified_diff(versions),
        "new_facts": new_facts(_facts(old), facts),
    }


def _facts(files: Files) -> list[Fact]:
    return find_facts(skill_files.contents_of(files))
