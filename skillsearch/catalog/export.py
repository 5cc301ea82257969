"""Copies of the project's skills in other hosts' folders.

A manifest in each folder has the digest of every copy as it was written, which tells our copies from other people's
work. A copy can still be the last one of its content, so it is backed up unless that content is known to be elsewhere.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.records import MALFORMED, NewerRecordError, RecordError, encode_shared_record, read_record
from skillsearch.catalog import skill_files
from skillsearch.catalog.conflicts import merge_records, unmerged_versions
from skillsearch.catalog.export_memo import ExportMemo
from skillsearch.catalog.project import Project, back_up
from skillsearch.catalog.results import ExportCheck, ExportResult, ExportStatus
from skillsearch.catalog.skill_files import CopyReader, Digests, Files, digests_of, digests_on_disk, folder_digest
from skillsearch.catalog.sources.spec import is_plain_name
from skillsearch.catalog.transaction import Transaction, transaction
from skillsearch.catalog.validation import folder_for
from skillsearch.errors import CatalogError, InputError
from skillsearch.loading.discovery import Walker
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.io import decode_text, read_regular_file

MANIFEST = ".skillsearch-exports.json"
FORMAT_VERSION = 1
_CONFLICTS = {"edited": "has been edited", "foreign": "was not put there by skillsearch"}


class Originals(NamedTuple):
    """The project's skills that are neither a copy nor a part of another skill."""

    by_copy_name: dict[str, Path]
    shadowed: dict[Path, Path]  # left out, because the other has the same name


class _CopyPlan(NamedTuple):
    """A place for a copy, what is there, and what belongs there."""

    path: Path
    status: ExportStatus
    present: Digests
    wanted: Files | None  # None: there is no original
    notes: list[str]  # the warnings, or why it is unreadable


def export_skills(project: Project, hosts: str | Iterable[str] | None, force: bool) -> ExportResult:
    """Bring every copy up to date, for these hosts and those chosen before."""
    chosen = [hosts] if isinstance(hosts, str) else list(hosts or ())
    for host in chosen:
        if host not in HOSTS:
            raise InputError(f"there is no host {host!r}; choose among {', '.join(HOSTS)}")
    with transaction(project) as change:
        change.lock.hosts = sorted({*change.lock.hosts, *chosen})
        if not change.lock.hosts:
            raise InputError(f"no host has been chosen yet; name some of {', '.join(HOSTS)}")
        originals = find_originals(project)
        manifests = {folder: read_manifest(folder) for folder in map(project.skills_folder, change.lock.hosts)}
        memo = ExportMemo(project, originals.by_copy_name, manifests)
        names = set(originals.by_copy_name).union(*manifests.values()) - memo.right
        result = _export(change, originals.by_copy_name, names, set(), force)
    if result["ok"]:
        memo.save(result["written"])
    result["warnings"] += [
        f"{path} was not exported: {first} has the same name; rename one of them"
        for path, first in originals.shadowed.items()
        if digests_on_disk(path.resolve()) != digests_on_disk(first.resolve())
    ]
    return result


def sync_exports(change: Transaction, changed: Collection[Path] | None, removed: Collection[Path] = ()) -> list[str]:
    """Carry a transaction's changes into the copies, as a part of it. Returns warnings.

    `changed` holds the skill folders, or files in them, whose copies to write; None is all. Only the copies of the
    `removed` folders are removed, even if another's original is gone.
    """
    if not change.lock.hosts:
        return []
    paths = [*(changed or ()), *removed, *(swap.target for swap in change.pending)]
    touched = {folder for path in paths for folder in (path, *path.parents)}
    before = {}
    replaced = set()
    with suppress(CatalogError, OSError):  # it fails again below, and is reported there
        before = find_originals(change.project).by_copy_name
        edited = [path for path in before.values() if path in touched]
        reader = CopyReader(edited, change.project.root)
        replaced = {folder_digest(digests_of(reader.read(path)[0])) for path in edited}
    change.apply()
    try:
        after = find_originals(change.project).by_copy_name
        names = {name for name, path in after.items() if changed is None or path in touched or before.get(name) != path}
        names.update(before.keys() - after.keys(), (folder.name for folder in removed))
        result = _export(change, after, names, replaced, force=False)
    except (CatalogError, OSError) as error:
        change.pending.clear()
        return [f"not exported: {error}"]
    kept = [f"the exported copy that was replaced is in {backup}" for backup in result["backups"]]
    return [*result["conflicts"], *result["warnings"], *kept]


def merge_manifests(change: Transaction) -> None:
    """Resolve each manifest that git left in conflict. One that stays damaged is for the export to report."""
    for host in {change.project.host_folder(host): host for host in change.lock.hosts}.values():
        with suppress(CatalogError, OSError, *MALFORMED):
            path = change.project.skills_folder(host) / MANIFEST
            versions = unmerged_versions(path) if b"<<<<<<< " in read_regular_file(str(path)) else []
            if versions:
                merged = merge_records(path, *versions)
                change.put_file(path, encode_shared_record(merged["version"], merged))


def check_exports(project: Project, hosts: Collection[str]) -> list[ExportCheck]:
    """Compare each copy with its original."""
    checks: list[ExportCheck] = []
    try:
        originals = find_originals(project).by_copy_name if hosts else {}
        reader = CopyReader(originals.values(), project.root)
        for folder in dict.fromkeys(map(project.skills_folder, hosts)):
            for plan in _plan_copies(folder, originals, read_manifest(folder), None, reader):
                check: ExportCheck = {"name": plan.path.name, "path": str(plan.path), "status": plan.status}
                if plan.status == "unreadable":
                    check["error"] = plan.notes[0]
                checks.append(check)
    except (CatalogError, OSError) as error:
        checks.append({"name": MANIFEST, "path": str(project.root), "status": "unreadable", "error": str(error)})
    return checks


def find_originals(project: Project) -> Originals:
    """A copy is named like its original's folder; or, where two share that name, like the later skill itself."""
    found = Originals({}, {})
    clashes = []
    by_lower_name: dict[str, Path] = {}  # some file systems ignore case
    for folder in _own_folders(project):
        if by_lower_name.setdefault(folder.name.lower(), folder) is folder:
            found.by_copy_name[folder.name] = folder
        else:
            clashes.append(folder)
    for folder in clashes:
        first = by_lower_name[folder.name.lower()]
        name = skill_files.own_name(folder) or folder.name
        if name == skill_files.own_name(first):
            found.shadowed[folder] = first
            continue
        for copy_name in map(folder_for, (name, f"{folder.parent.name}-{folder.name}")):
            taken = by_lower_name.setdefault(copy_name, folder)
            if taken is folder:
                found.by_copy_name[copy_name] = folder
                break
            if skill_files.own_name(taken) == name:
                found.shadowed[folder] = taken
                break
        else:
            found.shadowed[folder] = taken
    return found


def read_manifest(folder: Path) -> dict[str, str]:
    """The digest of each copy that was written to a skills folder, by name. Raises `CatalogError` if it is damaged."""

    def load(path: Path) -> Any:
        return json.loads(decode_text(read_regular_file(str(path))))

    def parse(content: Any) -> dict[str, str]:
        return {name: digest for name, digest in content["skills"].items() if is_plain_name(name) and ":" not in name}

    path = folder / MANIFEST
    try:
        return read_record(path, FORMAT_VERSION, parse, load) or {}
    except NotADirectoryError:
        return {}
    except NewerRecordError:
        raise CatalogError(f"{path} is from a newer skillsearch; upgrade skillsearch") from None
    except RecordError as error:
        raise CatalogError(f"{path} is damaged ({error}); fix it, or restore it from git") from None


def _own_folders(project: Project) -> Iterator[Path]:
    walker = Walker()
    for root in map(Path.resolve, project.skill_roots()):
        copies = read_manifest(root)
        walker.skip(f"{root}{os.sep}{name}" for name in copies)
        depth = len(root.parts)
        folders = dict.fromkeys(tuple(path.split(os.sep)[depth:-1]) for path, _ in walker.walk(root))
        for parts in filter(None, folders):
            is_nested = any(parts[:end] in folders for end in range(1, len(parts)))
            if parts[0] not in copies and not is_nested:
                yield root.joinpath(*parts)


def _plan_copies(
    folder: Path, originals: dict[str, Path], manifest: Digests, names: Collection[str] | None, reader: CopyReader
) -> Iterator[_CopyPlan]:
    for name in sorted(name for name in {*originals, *manifest} if names is None or name in names):
        path = folder / name
        original = originals.get(name)
        if original is None and not os.path.lexists(path):
            continue
        if original and _host_reads_original(original, path):
            continue
        try:
            wanted, warnings = reader.read(original) if original else (None, [])
        except CatalogError as error:
            yield _CopyPlan(path, "unreadable", {}, None, [str(error)])
            continue
        present = skill_files.digests_as_written(path, wanted or (), partial(_has_digest, manifest.get(name)))
        status = skill_files.classify(None if wanted is None else digests_of(wanted), manifest.get(name), present)
        if status == "ok" and wanted and name in manifest and _has_wrong_modes(path, wanted):
            status = "stale"
        yield _CopyPlan(path, status, present, wanted, warnings)


def _export(
    change: Transaction, originals: dict[str, Path], names: Collection[str], kept: set[str], force: bool
) -> ExportResult:
    """Apply the plans. `kept` holds the digests of content that is safe elsewhere: in a backup, or in a source."""
    project = change.project
    hosts = change.lock.hosts
    advice = f"To go on and keep a backup, run: {project.command('export --force')}"
    result = ExportResult(ok=True, agents=hosts, written=[], removed=[], conflicts=[], backups=[], warnings=[])
    reader = CopyReader((path for name, path in originals.items() if name in names), project.root)
    for folder in dict.fromkeys(map(project.skills_folder, hosts)):
        before = read_manifest(folder)
        manifest = {name: digest for name, digest in before.items() if os.path.lexists(f"{folder}/{name}")}
        for path, status, present, wanted, notes in _plan_copies(folder, originals, before, names, reader):
            digests = digests_of(wanted or {})
            if status == "unreadable":
                result["conflicts"] += notes
            elif status in _CONFLICTS and not force:
                result["conflicts"].append(f"{path} {_CONFLICTS[status]}, so it was left alone. {advice}")
            elif status == "ok":
                if path.name in manifest:
                    manifest[path.name] = folder_digest(digests)
            else:
                loses_nothing = present.items() <= digests.items() or folder_digest(present) in kept
                keeps_runtime = wanted is not None and status != "foreign"
                loses_runtime = not keeps_runtime and skill_files.has_runtime_data(path, present)
                needs_backup = status in _CONFLICTS or loses_runtime or not loses_nothing
                if needs_backup and (backup := back_up(path, present)):
                    result["backups"].append(backup)
                    kept.add(folder_digest(present))
                if wanted is None:
                    change.drop(path, present)
                    del manifest[path.name]
                    result["removed"].append(str(path))
                else:
                    change.put(path, wanted, present, keeps_runtime)
                    manifest[path.name] = folder_digest(digests)
                    result["written"].append(str(path))
                result["warnings"] += [note for note in notes if note not in result["warnings"]]
        if manifest != before:
            change.put_file(folder / MANIFEST, encode_shared_record(FORMAT_VERSION, {"skills": manifest}))
    result["ok"] = not result["conflicts"]
    return result


def _has_digest(recorded: str | None, digests: Digests) -> bool:
    return folder_digest(digests) == recorded


def _host_reads_original(original: Path, copy: Path) -> bool:
    real = os.path.realpath(original)
    inside = f"{copy.parent}{os.sep}"
    return str(original).startswith(inside) or real.startswith(inside) or real == os.path.realpath(copy)


def _has_wrong_modes(copy: Path, files: Files) -> bool:
    """Whether a file is open to more readers than its original, or differs in the executable bit."""
    modes = (((copy / path).stat().st_mode, file.mode) for path, file in files.items() if (copy / path).exists())
    return any(actual & ~wanted & 0o044 or (actual ^ wanted) & 0o100 for actual, wanted in modes)
