"""Running the commands that install skills: fetch, plan, apply the plans in one transaction, and report."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import cast

from skillsearch.catalog.conflicts import read_or_merge_lock
from skillsearch.catalog.export import merge_manifests, sync_exports
from skillsearch.catalog.install.local import LocalSkill, find_locked
from skillsearch.catalog.install.package import PULLED, PackageReader
from skillsearch.catalog.install.plan import InstallOptions, Planner, SkillPlan
from skillsearch.catalog.install.resolve import ResolvedSkill, Resolver
from skillsearch.catalog.lockfile import Lock, read_lock
from skillsearch.catalog.project import back_up
from skillsearch.catalog.results import BatchResult, SkillChange
from skillsearch.catalog.skill_files import contents_of, write_folder
from skillsearch.catalog.sources.manager import Sources
from skillsearch.catalog.transaction import DRAFT_PREFIX, Transaction, current_lock, transaction
from skillsearch.catalog.validation import check_new_name
from skillsearch.errors import CatalogError, NotFoundError, SkillSearchError
from skillsearch.loading.io import decode_text, is_skill_file
from skillsearch.loading.links import dead_links

MAX_LINKS_NAMED = 10
_RESOLVED = "resolved the merge conflict in the lock file; review the result, and `git add` it"
_WOULD_RESOLVE = "the merge conflict in the lock file would be resolved"
_Planning = Callable[[Planner], list[SkillPlan]]


class InstallRefusedError(CatalogError):
    """Nothing was written, because of what `result` says under each `error`."""

    result: BatchResult


class Installer:
    """Runs one command. Sources are fetched first, since other writers wait during the transaction.

    See `Resolver` for `fallback`.
    """

    def __init__(self, sources: Sources, fallback: Sources | None, options: InstallOptions) -> None:
        self._project = sources.project
        self._options = options
        self._packages = PackageReader(sources)
        self._read_lock = read_lock
        self._resolver = partial(Resolver, sources, options.policy, fallback)

    def install(self, names: Sequence[str]) -> BatchResult:
        with self._resolver() as resolver:
            skills = [skill for name in names for skill in resolver.resolve(name)]
            return self._run_resolved(resolver, skills, lambda planner: planner.install(skills, resolver))

    def restore_all(self) -> BatchResult:
        self._read_lock = read_or_merge_lock
        lock = current_lock(self._project, self._read_lock)
        pinned = {self._project.skills_folder() / name: entry for name, entry in lock.skills.items() if not entry.fork}
        differing = [entry for folder, entry in pinned.items() if not LocalSkill(folder, entry).is_as_locked]
        self._packages.fetch_locked(lock, differing)
        batch = self._run(Planner.restore_all, all_or_nothing=False, export_all=True)
        if lock.is_merged:
            batch["warnings"].append(_WOULD_RESOLVE if self._options.dry_run else _RESOLVED)
        return batch

    def accept(self, texts: Sequence[str]) -> BatchResult:
        return self._run(lambda planner: planner.accept(texts))

    def update(self, texts: Sequence[str] | None) -> BatchResult:
        lock = current_lock(self._project)
        names = list(lock.skills) if texts is None else [find_locked(self._project, lock, text) for text in texts]
        self._packages.fetch_newest(lock, [lock.skills[name] for name in names if not lock.skills[name].fork])
        return self._run(lambda planner: planner.update(texts), all_or_nothing=texts is not None)

    def remove(self, texts: Sequence[str]) -> BatchResult:
        return self._run(lambda planner: planner.remove(texts))

    def fork(self, text: str, new_name: str | None) -> SkillChange:
        if new_name is not None:
            check_new_name(new_name)
        if self._is_installed(text):
            return self._run(lambda planner: [planner.fork_installed(text, new_name)])["skills"][0]
        with self._resolver() as resolver:
            skill = resolver.resolve_one(text)
            batch = self._run_resolved(resolver, [skill], lambda planner: [planner.fork_from_source(skill, new_name)])
        return batch["skills"][0]

    def pull(self, text: str, stdout: bool) -> SkillChange:
        with self._resolver() as resolver, closing(self._packages):
            skill = resolver.resolve_one(text)
            package = self._packages.read(skill.mirror, skill.commit, skill.path, PULLED)
        target = self._project.base / skill.name
        result = _result(SkillPlan.of(target, "pulled", package))
        result["warnings"] = resolver.warnings + package.warnings
        if stdout:
            skill_file = next(filter(is_skill_file, package.files))
            return {**result, "path": None, "text": decode_text(package.files[skill_file].data)}
        if os.path.lexists(target):
            raise CatalogError(f"{target} exists; move it away, or pull in another folder")
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=target.parent) as workspace:
            draft = Path(workspace, skill.name)
            write_folder(draft, package.files)
            draft.rename(target)
        return result

    def _run_resolved(self, resolver: Resolver, skills: list[ResolvedSkill], make_plans: _Planning) -> BatchResult:
        batch = self._run(make_plans, resolver.warnings)
        if not self._options.dry_run:
            resolver.trust_new_sources(skills)
        return batch

    def _run(
        self, make_plans: _Planning, warnings: Sequence[str] = (), all_or_nothing: bool = True, export_all: bool = False
    ) -> BatchResult:
        with closing(self._packages):
            if self._options.dry_run:
                lock = current_lock(self._project, self._read_lock)
                plans = make_plans(Planner(self._project, lock, self._packages, self._options))
                self._warn_of_dead_links(lock, plans)
                return _batch(plans, warnings, is_refused=all_or_nothing and bool(_errors(plans)), dry_run=True)
            with transaction(self._project, self._read_lock) as change:
                if change.lock.is_merged:
                    back_up(self._project.lock_path)  # somebody may have begun to resolve it by hand
                if export_all:
                    merge_manifests(change)
                plans = make_plans(Planner(self._project, change.lock, self._packages, self._options))
                if all_or_nothing and _errors(plans):
                    self._warn_of_dead_links(change.lock, plans)
                    refusal = InstallRefusedError("\n".join(_errors(plans)))
                    refusal.result = _batch(plans, warnings, is_refused=True)
                    raise refusal
                plans = [_apply(change, plan, may_fail=not all_or_nothing) for plan in plans]
                self._warn_of_dead_links(change.lock, plans)
                changed = [plan.folder for plan in plans if plan.status != "removed"]
                removed = [plan.folder for plan in plans if plan.status == "removed"]
                return _batch(plans, [*warnings, *sync_exports(change, None if export_all else changed, removed)])

    def _warn_of_dead_links(self, lock: Lock, plans: list[SkillPlan]) -> None:
        """A link to another skill of the same command counts as alive."""
        written = [plan for plan in plans if plan.writes and plan.files]
        coming = {plan.folder / path for plan in written for path in ("", *plan.files)}

        def exists(folder: Path, path: str) -> bool:
            target = Path(os.path.normpath(folder / path))
            return path.startswith("../") and (target in coming or os.path.lexists(target))

        for plan in written:
            in_source = partial(self._packages.lies_beside, lock, plan.entry)
            links = dead_links(contents_of(plan.files), partial(exists, plan.folder), in_source)
            links.sort(key=lambda link: not link.path.startswith("../"))
            plan.warnings += [f"{plan.folder.name}/{link.message}" for link in links[:MAX_LINKS_NAMED]]
            unnamed = len(links) - MAX_LINKS_NAMED
            if unnamed > 0:
                plan.warnings.append(f"{plan.folder.name} has {unnamed} more such links; see: skillsearch check")

    def _is_installed(self, text: str) -> bool:
        with suppress(NotFoundError):
            name = find_locked(self._project, current_lock(self._project), text)
            folder = self._project.skills_folder() / name
            return folder.is_dir() and not folder.is_symlink()
        return False


def with_siblings(batch: BatchResult) -> SkillChange:
    """The result of a command for one skill."""
    skill, *siblings = batch["skills"]
    if siblings:
        return {**skill, "warnings": skill["warnings"] + batch["warnings"], "siblings": [*siblings]}
    return skill


def _apply(change: Transaction, plan: SkillPlan, may_fail: bool) -> SkillPlan:
    """Returns the plan, or with `may_fail` the failure of a skill that cannot be written."""
    try:
        if plan.writes:
            plan.apply(change)
    except (SkillSearchError, OSError) as error:
        if not may_fail or plan.status == "removed":
            raise
        return SkillPlan(plan.folder, "failed", change.lock.skills[plan.folder.name], error=str(error))
    return plan


def _errors(plans: list[SkillPlan]) -> list[str]:
    return [f"{plan.folder.name}: {plan.error}" for plan in plans if plan.error]


def _batch(
    plans: list[SkillPlan], warnings: Sequence[str], is_refused: bool = False, dry_run: bool = False
) -> BatchResult:
    """The command's `warnings` go to its skill if there is only one, except in an `InstallRefusedError`."""
    results = [_result(plan, is_refused, dry_run) for plan in plans]
    if len(results) == 1 and (dry_run or not is_refused):
        results[0]["warnings"] += warnings
        warnings = []
    return {"ok": not _errors(plans), "skills": results, "warnings": list(warnings)}


def _result(plan: SkillPlan, is_refused: bool = False, dry_run: bool = False) -> SkillChange:
    """`is_refused` is true if the command as a whole writes nothing."""
    outcome = "failed" if plan.error or (is_refused and plan.writes) else plan.status
    status = outcome
    if dry_run and plan.is_change:
        status = "outdated" if plan.status in ("updated", "merged") else "planned"
    result = {
        "name": plan.folder.name,
        "status": status,
        "path": str(plan.folder),
        "source": plan.entry.source,
        "commit": plan.entry.commit,
        "sha256": plan.entry.sha256,
        "backup": plan.backup,
        "warnings": plan.warnings,
        **plan.details,
    }
    if plan.error:
        result["error"] = plan.error
    if dry_run:
        result["outcome"] = outcome
    return cast(SkillChange, result)
