"""Installing, restoring, updating, forking and removing skills. A local edit is never replaced without a backup."""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from skillsearch.catalog.editing import edit_skill
from skillsearch.catalog.export import read_manifest, sync_exports
from skillsearch.catalog.git.run import GitError
from skillsearch.catalog.git.text import unified_diff
from skillsearch.catalog.install.local import dropped_from_lock, find_locked, is_as_locked, local_work, name_some
from skillsearch.catalog.install.merging import Merge, differing_in_mode, merge_modes, plan_merge
from skillsearch.catalog.install.package import Package, PackageReader
from skillsearch.catalog.install.provenance import FORKED, PULLED, Provenance, is_unedited, read_provenance
from skillsearch.catalog.install.resolve import ResolvedSkill, Resolver
from skillsearch.catalog.lockfile import Lock, Locked
from skillsearch.catalog.policy import PERSON, Policy
from skillsearch.catalog.results import BatchResult, ChangeStatus, SkillChange
from skillsearch.catalog.skill_files import (
    PROVENANCE,
    CopyReader,
    Digests,
    Files,
    compare,
    digests_of,
    digests_on_disk,
    file_digest,
    read_folder,
    skill_digest,
    write_folder,
)
from skillsearch.catalog.sources.listing import Listing
from skillsearch.catalog.sources.manager import Sources
from skillsearch.catalog.sources.mirror import Mirror
from skillsearch.catalog.sources.spec import BUILT_IN, Source
from skillsearch.catalog.transaction import DRAFT_PREFIX, Transaction, current_lock, transaction
from skillsearch.catalog.validation import check_new_name
from skillsearch.errors import CatalogError, NotFoundError, SkillSearchError
from skillsearch.loading.facts import STOPS_INSTALL, Fact, find_facts, new_facts
from skillsearch.loading.io import decode_text, is_skill_file
from skillsearch.loading.links import dead_links

MAX_LINKS_NAMED = 10
_WRITES: frozenset[ChangeStatus] = frozenset({"installed", "restored", "updated", "merged", "forked", "removed"})


class RefusedError(CatalogError):
    """Nothing was written, because of what `result` says under each `error`."""

    result: BatchResult


class Installer:
    """Runs one command. A dry run takes the same steps as a real one, in a transaction that writes nothing.

    Each step returns one skill's result, with an `error` if it refused.
    """

    def __init__(
        self,
        sources: Sources,
        fallback: Sources | None = None,
        *,
        force: bool = False,
        dry_run: bool = False,
        policy: Policy = PERSON,
    ) -> None:
        self._project, self._sources, self._fallback = sources.project, sources, fallback
        self._force, self._dry_run, self._policy = force, dry_run, policy
        self._packages = PackageReader()
        self._mirrors: dict[Source, Mirror] = {}
        self._added: set[str] = set()  # the identities of the sources that were put in the lock file
        self._written: list[tuple[SkillChange, Files]] = []

    def install(self, names: Sequence[str]) -> BatchResult:
        """All or nothing. Without `force`, a skill that is in the lock file keeps its source and its version."""
        with self._resolving() as resolver:
            skills = [skill for name in names for skill in resolver.resolve(name)]
            with transaction(self._project, self._dry_run) as change:
                folders = _folders_for(change.lock, skills)
                results = [self._install(change, name, skill) for name, skill in folders.items()]
                return self._finish(change, results, all_or_nothing=True, warnings=resolver.warnings)

    def restore_all(self) -> BatchResult:
        """Make the skills folder match the lock file. One skill's failure does not hold up the others."""
        lock = current_lock(self._project)
        wanted = [s for name, s in lock.skills.items() if not s.fork and digests_on_disk(self._folder(name)) != s.files]
        synced = self._sync(lock, wanted, PERSON.listing)
        for skill in wanted:
            if isinstance(synced.get(skill.source), Listing) and (mirror := self._mirror(lock, skill)):
                self._packages.fetch(mirror, skill.commit)
        with closing(self._packages), transaction(self._project, self._dry_run) as change:
            results = self._each(change.lock, partial(self._restore, change, synced=synced))
            results += [self._remove_dropped(change, name) for name in dropped_from_lock(self._project, change.lock)]
            return self._finish(change, results, all_or_nothing=False, export_all=True)

    def update(self, text: str | None) -> BatchResult:
        """Bring one skill, or each, up to its source's newest commit."""
        lock = current_lock(self._project)
        names = list(lock.skills) if text is None else [find_locked(self._project, lock, text)]
        synced = self._sync(lock, (lock.skills[name] for name in names if not lock.skills[name].fork), Mirror.sync)
        with closing(self._packages), transaction(self._project, self._dry_run) as change:
            step = partial(self._update, change, synced=synced)
            if text is None:
                return self._finish(change, self._each(change.lock, step), all_or_nothing=False)
            return self._finish(change, [step(find_locked(self._project, change.lock, text))], all_or_nothing=True)

    def remove(self, text: str) -> SkillChange:
        with transaction(self._project) as change:
            name = find_locked(self._project, change.lock, text)
            folder, locked = self._folder(name), change.lock.skills.pop(name)
            result, digests = self._result(name, "removed", locked), digests_on_disk(folder)
            if self._make_room(change, result, digests, locked):
                change.drop(folder, digests)
            return self._finish(change, [result], all_or_nothing=True)["skills"][0]

    def fork(self, text: str, new_name: str | None) -> SkillChange:
        """An installed skill is forked as it is now, with its edits; any other comes from its source."""
        if new_name is not None:
            check_new_name(new_name)
        with self._resolving() as resolver:
            skill = None if self._is_installed(text) else resolver.resolve_one(text)
            with transaction(self._project, self._dry_run) as change:
                if skill:
                    name, (files, origin, warnings) = skill.name, self._read_and_add(change, skill)
                else:
                    name = find_locked(self._project, change.lock, text)
                    origin = change.lock.skills[name]
                    folder = self._folder(name)
                    is_copy = new_name not in (None, name)
                    read = CopyReader([folder], self._project.root).read if is_copy else read_folder
                    files, warnings = read(folder)
                result = self._result(new_name or name, "forked", origin, warnings, files)
                if not skill or self._review(result, result["facts"], skill.id):
                    self._write_fork(
                        change,
                        result,
                        files,
                        origin,
                        in_place=not skill and result["name"] == name,
                        renamed=bool(new_name),
                    )
                return self._finish(change, [result], all_or_nothing=True, warnings=resolver.warnings)["skills"][0]

    def pull(self, text: str, stdout: bool) -> SkillChange:
        """Copy a skill to the working folder, for reading. The lock file does not change."""
        with self._resolving() as resolver:
            skill = resolver.resolve_one(text)
            files, entry, warnings = self._packages.read(skill.mirror, skill.commit, skill.path, PULLED)
        result = self._result(skill.name, "pulled", entry, resolver.warnings + warnings, files)
        if stdout:
            return {**result, "path": None, "text": decode_text(files[next(filter(is_skill_file, files))].data)}
        if os.path.lexists(target := self._project.base / skill.name):
            raise CatalogError(f"{target} exists; move it away, or pull in another folder")
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=target.parent) as workspace:
            write_folder(Path(workspace, skill.name), files)
            Path(workspace, skill.name).rename(target)
        return {**result, "path": str(target)}

    # The steps

    def _install(self, change: Transaction, name: str, skill: ResolvedSkill) -> SkillChange:
        package, locked = self._read_and_add(change, skill), change.lock.skills.get(name)
        digests = digests_on_disk(self._folder(name))
        if locked is None or self._force:
            result = self._result(name, "installed", package.entry, package.warnings, package.files)
            result["warnings"] += self._shadow_warnings(name)
            if self._review(result, result["facts"], skill.id):
                self._replace(change, result, package, digests)
            return result
        result = self._result(name, "unchanged", locked)
        is_same = (locked.source, locked.path) == (package.entry.source, package.entry.path)
        if skill.by_wildcard and is_same:  # an edit or a fork must not keep a source's newer skills out
            return self._restore(change, name, {})
        if not self._make_room(change, result, digests, locked):
            return result
        if locked.fork or not is_same:
            held = "as your own fork" if locked.fork else f"from {locked.source}@./{locked.path}"
            return _refuse(result, f"the lock holds {name} {held}; remove it, or use --force")
        if is_as_locked(digests, locked):
            return {**result, "facts": _facts(read_folder(self._folder(name))[0])}
        if locked.sha256 != package.entry.sha256:
            self._policy.check_old_version(name)
        result = self._restore(change, name, {})
        self._policy.check_facts(result.get("facts", []), skill.id)
        return result

    def _restore(self, change: Transaction, name: str, synced: dict[str, Listing | SkillSearchError]) -> SkillChange:
        """Hidden text does not stop this: whoever put the skill in the lock file has accepted it."""
        folder, locked = self._folder(name), change.lock.skills[name]
        if locked.fork:
            absent = f"{name} is a fork, and its folder is not here; whoever forked it has to commit it"
            return self._result(name, "fork", locked, [] if folder.exists() else [absent])
        if is_as_locked(digests := digests_on_disk(folder), locked):
            return self._result(name, "unchanged", locked)
        if not self._force and (work := local_work(folder, digests, locked)):
            return self._result(name, "kept", locked, [_left_alone(folder, work)])
        # The locked commit can outlive its branch and its folder, so only a timeout or a refusal ends it here.
        if isinstance(error := synced.get(locked.source), CatalogError) and not isinstance(error, GitError):
            raise error
        mirror = self._mirror(change.lock, locked)
        package = self._packages.read_locked(mirror, locked.commit, locked.path, locked.sha256)
        if package.entry.sha256 != locked.sha256:
            update = self._project.command("update")
            if locked.source == BUILT_IN:
                raise CatalogError(f"the lock pins a version that this skillsearch lacks; upgrade it, or run: {update}")
            raise CatalogError(f"its files do not have the SHA-256 in the lock; to take them, run: {update}")
        read_base = cache(lambda: self._base_files(mirror, read_provenance(folder) or locked))
        package = self._with_local_modes(package, folder, digests, read_base)
        result = self._result(name, "restored", package.entry, package.warnings, package.files)
        self._replace(change, result, package, digests)
        return result

    def _remove_dropped(self, change: Transaction, name: str) -> SkillChange:
        folder = self._folder(name)
        note, digests = read_provenance(folder), digests_on_disk(folder)
        assert note
        result = self._result(name, "removed", Locked(note.url, note.commit, note.path, note.sha256, {}))
        if not (self._force or is_unedited(folder, digests)):
            advice = f"To keep it as your own, delete its {PROVENANCE}; to remove it and keep a backup, use --force"
            return {
                **result,
                "status": "kept",
                "warnings": [f"{folder} is no longer in the lock, and has edits. {advice}"],
            }
        result["backup"] = change.back_up(folder)  # no lock file says any more where to get it again
        change.drop(folder, digests)
        return result

    def _update(self, change: Transaction, name: str, synced: dict[str, Listing | SkillSearchError]) -> SkillChange:
        folder, locked = self._folder(name), change.lock.skills[name]
        if locked.fork:
            return self._result(name, "fork", locked)
        mirror = self._mirror(change.lock, locked)
        package = self._newest(name, locked, mirror, synced.get(locked.source))
        digests, note = digests_on_disk(folder), read_provenance(folder)
        # After a colleague's update, the folder can hold another version than the lock file.
        is_behind = note is not None and note.sha256 != locked.sha256
        base = note if note and (is_behind or note.commit != locked.commit) else locked
        read_base = cache(lambda: self._base_files(mirror, base))
        package = self._with_local_modes(package, folder, digests, read_base)
        needs_reset = (self._force and digests != locked.files) or differing_in_mode(folder, digests, package.files)
        if package.entry.sha256 == locked.sha256 and digests and not (is_behind or needs_reset):
            return self._result(name, "unchanged", locked)
        old = read_folder(folder)[0] if folder.is_dir() and "." not in digests else {}
        new, merge = package.files, None
        if old and not self._force and local_work(folder, digests, locked):
            merge = plan_merge(folder, digests, digests_of(read_base()) if is_behind else locked.files, read_base, new)
            if not merge.conflicts:
                new = {path: file for path, file in old.items() if path not in merge.removed} | merge.written
        result = self._result(name, "merged" if merge else "updated", package.entry, package.warnings, new)
        _describe_update(result, locked, old, new)
        is_new = package.entry.sha256 != locked.sha256 or bool(old)
        if not self._review(result, result["new_facts"] if is_new else [], name):
            return result
        if merge:
            self._merge(change, result, package, digests, merge)
        else:
            self._replace(change, result, package, digests)
        return result

    def _newest(
        self, name: str, locked: Locked, mirror: Mirror | None, listing: Listing | SkillSearchError | None
    ) -> Package:
        if mirror is None:
            return self._packages.read(None, "", locked.path)
        if isinstance(listing := listing or mirror.sync(), SkillSearchError):
            raise listing
        if all(skill.path != locked.path for skill in listing.skills):
            moved = [shlex.quote(f"{locked.source}@./{skill.path}") for skill in listing.find(name)]
            hint = f"If it has moved, run: {self._project.command(f'install --force {moved[0]}')}" if moved else ""
            raise CatalogError(
                f"{locked.source} no longer has a skill at {locked.path!r}. {hint or 'It stays installed'}"
            )
        return self._packages.read(mirror, listing.commit, locked.path)

    def _with_local_modes(
        self, package: Package, folder: Path, digests: Digests, read_base: Callable[[], Files]
    ) -> Package:
        if self._force:
            return package
        return package._replace(files=merge_modes(folder, digests, read_base, package.files))

    def _base_files(self, mirror: Mirror | None, base: Locked | Provenance) -> Files:
        """The version that was edited; nothing if it cannot be had, so that every overlap is a conflict."""
        with suppress(CatalogError):
            package = self._packages.read_locked(mirror, base.commit, base.path, base.sha256)
            return package.files if package.entry.sha256 == base.sha256 else {}
        return {}

    # Checks, and staging the writes

    def _review(self, result: SkillChange, facts: list[Fact], typed: str) -> bool:
        """Whether a skill with these facts may be written."""
        self._policy.check_facts(facts, typed)
        if (hidden := [fact for fact in facts if fact["kind"] in STOPS_INSTALL]) and not self._force:
            places = name_some(list(dict.fromkeys(f"{fact['file']}:{fact['line']}" for fact in hidden)))
            invisible = f"it holds invisible text that a model reads and a person cannot see ({places})"
            _refuse(result, f"{invisible}. To take it all the same, use --force")
        return "error" not in result

    def _make_room(self, change: Transaction, result: SkillChange, digests: Digests, locked: Locked | None) -> bool:
        """Whether the skill's folder may go: it holds nobody's work, or `force` has backed it up."""
        folder = self._folder(result["name"])
        if self._force:
            result["backup"] = change.back_up(folder)
        elif work := local_work(folder, digests, locked):
            _refuse(result, _left_alone(folder, work))
        return "error" not in result

    def _replace(self, change: Transaction, result: SkillChange, package: Package, digests: Digests) -> None:
        name = result["name"]
        is_the_same = is_unedited(self._folder(name), digests) and skill_digest(digests) == package.entry.sha256
        if is_the_same or self._make_room(change, result, digests, change.lock.skills.get(name)):
            change.put(self._folder(name), package.files, digests)
            change.lock.skills[name] = package.entry
            self._written.append((result, package.files))

    def _merge(
        self, change: Transaction, result: SkillChange, package: Package, digests: Digests, merge: Merge
    ) -> None:
        folder = self._folder(result["name"])
        if merge.conflicts:
            work = f"has local edits that conflict with the update ({name_some(merge.conflicts)})"
            _refuse(result, _left_alone(folder, work))
            return
        result["backup"] = change.back_up(folder)
        change.put_draft(folder, partial(merge.write_draft, folder), digests)
        change.lock.skills[result["name"]] = package.entry
        self._written.append((result, package.files))

    def _write_fork(
        self, change: Transaction, result: SkillChange, files: Files, origin: Locked, in_place: bool, renamed: bool
    ) -> None:
        name, source = result["name"], change.lock.sources.get(origin.source)
        folder, taken = self._folder(name), change.lock.skills.get(name)
        if PROVENANCE not in files or file_digest(files[PROVENANCE].data) == origin.files.get(PROVENANCE):
            note = Provenance(FORKED, source.url if source else "skillsearch", origin.commit, origin.path)
            files = files | {PROVENANCE: note.to_file()}
        if in_place:
            change.put_file(folder / PROVENANCE, files[PROVENANCE].data)
        elif os.path.lexists(folder) or (taken and (taken.source, taken.path) != (origin.source, origin.path)):
            raise CatalogError(f"there is already a skill at {folder}; give the fork another name")
        else:
            skill_file = next(filter(is_skill_file, files), None)
            if skill_file and renamed:
                data = edit_skill(files[skill_file].data, {"name": name})
                files = files | {skill_file: files[skill_file]._replace(data=data)}
            change.put(folder, files, {})
            self._written.append((result, files))
        change.lock.skills[name] = replace(origin, fork=True, files={})

    def _finish(
        self,
        change: Transaction,
        results: list[SkillChange],
        *,
        all_or_nothing: bool,
        warnings: Sequence[str] = (),
        export_all: bool = False,
    ) -> BatchResult:
        """Raise for a refusal, or else carry the changes into the exported copies."""
        errors = [f"{result['name']}: {result['error']}" for result in results if "error" in result]
        batch: BatchResult = {"ok": not errors, "skills": results, "warnings": list(warnings)}
        self._warn_of_dead_links(change.lock)
        if errors and all_or_nothing:
            for result in results:
                if result["status"] in _WRITES:
                    result.update({"status": "failed", "backup": None})
        if self._dry_run:
            for result in results:
                result["outcome"] = result["status"]
                if result["status"] in _WRITES or ("facts" in result and result["status"] == "failed"):
                    result["status"] = "outdated" if "diff" in result else "planned"
        elif errors and all_or_nothing:
            refusal = RefusedError("\n".join(errors))
            refusal.result = batch
            raise refusal
        else:
            changed = [self._folder(result["name"]) for result in results if result["status"] != "removed"]
            removed = [self._folder(result["name"]) for result in results if result["status"] == "removed"]
            batch["warnings"] += sync_exports(change, None if export_all else changed, removed)
        if len(results) == 1:
            results[0]["warnings"] += batch["warnings"]
            batch["warnings"] = []
        return batch

    def _warn_of_dead_links(self, lock: Lock) -> None:
        """Last, so that a link to a skill of the same command counts as alive."""
        coming = {self._folder(result["name"]) / path for result, files in self._written for path in ("", *files)}

        def exists(folder: Path, path: str) -> bool:
            target = Path(os.path.normpath(folder / path))
            return path.startswith("../") and (target in coming or os.path.lexists(target))

        for result, files in self._written:
            name = result["name"]
            in_source = partial(self._packages.lies_beside, self._mirror(lock, lock.skills[name]), lock.skills[name])
            links = dead_links(_contents(files), partial(exists, self._folder(name)), in_source)
            links.sort(key=lambda link: not link.path.startswith("../"))
            result["warnings"] += [f"{name}/{link.message}" for link in links[:MAX_LINKS_NAMED]]
            if others := links[MAX_LINKS_NAMED:]:
                result["warnings"].append(f"{name} has {len(others)} more such links; see: skillsearch check")

    def _shadow_warnings(self, name: str) -> list[str]:
        for other in (root / name for root in self._project.skill_roots()):
            with suppress(CatalogError):  # a damaged manifest is for the export to report
                is_another = other.is_dir() and other.resolve() != self._folder(name).resolve()
                if is_another and name not in read_manifest(other.parent):
                    return [f"there is another skill of this name, at {other}; a host uses only one"]
        return []

    # Sources and results

    @contextmanager
    def _resolving(self) -> Iterator[Resolver]:
        """When the block succeeds, the new sources that it put in the lock file become trusted."""
        with Resolver(self._sources, self._policy, self._fallback) as resolver, closing(self._packages):
            yield resolver
            for mirror in resolver.new_mirrors.values():
                if mirror.source.identity in self._added and not self._dry_run:
                    self._sources.remember(mirror)

    def _read_and_add(self, change: Transaction, skill: ResolvedSkill) -> Package:
        """Put the skill's source in the lock file, and read the skill under that source's name there."""
        package = self._packages.read(skill.mirror, skill.commit, skill.path)
        if skill.mirror is None:
            return package
        source = change.lock.add_source(skill.mirror.source)
        self._added.add(source.identity)
        return package._replace(entry=replace(package.entry, source=source.name))

    def _sync(
        self, lock: Lock, skills: Iterable[Locked], fetch: Callable[[Mirror], Listing]
    ) -> dict[str, Listing | SkillSearchError]:
        """Fetch each source of these skills once, before other writers have to wait for us."""
        synced: dict[str, Listing | SkillSearchError] = {}
        for name in sorted({skill.source for skill in skills} - {BUILT_IN}):
            try:
                synced[name] = fetch(self._sources.mirror(lock.sources[name]))
            except SkillSearchError as error:
                synced[name] = error
        return synced

    def _each(self, lock: Lock, step: Callable[[str], SkillChange]) -> list[SkillChange]:
        results = []
        for name, locked in sorted(lock.skills.items()):
            try:
                results.append(step(name))
            except (SkillSearchError, OSError) as error:
                results.append(_refuse(self._result(name, "failed", locked), str(error)))
        return results

    def _is_installed(self, text: str) -> bool:
        with suppress(NotFoundError):
            folder = self._folder(find_locked(self._project, current_lock(self._project), text))
            return folder.is_dir() and not folder.is_symlink()
        return False

    def _mirror(self, lock: Lock, locked: Locked) -> Mirror | None:
        if locked.source == BUILT_IN:
            return None
        if (source := lock.sources[locked.source]) not in self._mirrors:
            self._mirrors[source] = self._sources.mirror(source)
        return self._mirrors[source]

    def _folder(self, name: str) -> Path:
        return self._project.skills_folder() / name

    def _result(
        self, name: str, status: ChangeStatus, entry: Locked, warnings: Sequence[str] = (), files: Files | None = None
    ) -> SkillChange:
        result: SkillChange = {
            "name": name,
            "status": status,
            "path": str(self._folder(name)),
            "source": entry.source,
            "commit": entry.commit,
            "sha256": entry.sha256,
            "backup": None,
            "warnings": list(warnings),
        }
        return result if files is None else {**result, "facts": _facts(files)}


def _folders_for(lock: Lock, skills: list[ResolvedSkill]) -> dict[str, ResolvedSkill]:
    """Each skill once, by its folder. One that is in the lock file keeps the folder that it has."""
    locked = {
        (lock.sources[skill.source].identity, skill.path): name
        for name, skill in lock.skills.items()
        if not skill.fork and skill.source != BUILT_IN
    }
    folders: dict[str, ResolvedSkill] = {}
    for skill in skills:
        origin = (skill.mirror.source.identity if skill.mirror else BUILT_IN, skill.path)
        first = folders.setdefault(locked.get(origin, skill.name), skill)
        if (first.mirror and first.mirror.repository, first.path) != (
            skill.mirror and skill.mirror.repository,
            skill.path,
        ):
            choices = f"{shlex.quote(first.id)} or {shlex.quote(skill.id)}"
            raise CatalogError(
                f"two different skills are named {skill.name}, so nothing was installed; choose {choices}"
            )
    return folders


def _describe_update(result: SkillChange, locked: Locked, old: Files, new: Files) -> None:
    before, after = ({p: d for p, d in digests_of(files).items() if p != PROVENANCE} for files in (old, new))
    changed, removed, added = compare(before, after)
    versions = {path: (old[path].data if path in old else b"", new[path].data) for path in sorted(changed + added)}
    result.update({"previous_commit": locked.commit, "changed": changed, "added": added, "removed": removed})
    result.update({"diff": unified_diff(versions), "new_facts": new_facts(_facts(old), result["facts"])})


def _facts(files: Files) -> list[Fact]:
    return find_facts(_contents(files))


def _contents(files: Files) -> dict[str, bytes]:
    return {path: file.data for path, file in files.items()}


def _refuse(result: SkillChange, reason: str) -> SkillChange:
    result.update({"status": "failed", "error": reason})
    return result


def _left_alone(folder: Path, work: str) -> str:
    return f"{folder} {work}, so it was left alone. To go on and keep a backup, use --force"
