"""Copies of the project's skills in other hosts' folders.

A manifest in each folder has the digest of every copy as it was written, which tells our copies from other people's
work. A copy can still be the last one of its content, so it is backed up unless that content is known to be elsewhere.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.records import NewerRecordError, RecordError, encode_shared_record, read_record
from skillsearch.catalog.project import Project
from skillsearch.catalog.results import ExportCheck, ExportResult, ExportStatus
from skillsearch.catalog.skill_files import (
    CopyReader,
    Digests,
    Files,
    digests_of,
    digests_on_disk,
    own_name,
    skill_digest,
)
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


class _Copy(NamedTuple):
    """A place for a copy, and how what is there compares with the original."""

    path: Path
    status: ExportStatus
    present: Digests
    wanted: Files | None  # None: there is no original
    notes: list[str]  # the warnings, or why it is unreadable


def export_skills(project: Project, hosts: str | Iterable[str] | None, force: bool) -> ExportResult:
    """Bring every copy up to date, for these hosts and those chosen before."""
    chosen = [hosts] if isinstance(hosts, str) else list(hosts or ())
    if unknown := [host for host in chosen if host not in HOSTS]:
        raise InputError(f"there is no host {unknown[0]!r}; choose among {', '.join(HOSTS)}")
    with transaction(project) as change:
        change.lock.hosts = sorted({*change.lock.hosts, *chosen})
        if not change.lock.hosts:
            raise InputError(f"no host has been chosen yet; name some of {', '.join(HOSTS)}")
        originals = find_originals(project)
        result = _export(change, originals.by_copy_name, None, set(), force)
    result["warnings"] += [
        f"{path} was not exported: {first} has the same name; rename one of them"
        for path, first in originals.shadowed.items()
        if digests_on_disk(path.resolve()) != digests_on_disk(first.resolve())
    ]
    return result


def sync_exports(change: Transaction, changed: Collection[Path] | None, removed: Collection[Path] = ()) -> list[str]:
    """Carry a transaction's changes into the copies, as a part of it. Returns warnings.

    Args:
        change: The transaction, with its changes staged.
        changed: Skill folders, or files in them, whose copies to write; None for all.
        removed: The folders that it removes. No other copy is removed, even if its original is gone.
    """
    if not change.lock.hosts:
        return []
    touched = {folder for path in [*(changed or ()), *removed, *change.targets] for folder in (path, *path.parents)}
    before, replaced = {}, set()
    with suppress(CatalogError, OSError):  # it fails again below, and is reported there
        before = find_originals(change.project).by_copy_name
        edited = [path for path in before.values() if path in touched]
        reader = CopyReader(edited, change.project.root)
        replaced = {_digest(digests_of(reader.read(path)[0])) for path in edited}
    change.apply()
    try:
        after = find_originals(change.project).by_copy_name
        names = {name for name, path in after.items() if changed is None or path in touched or before.get(name) != path}
        names |= {*(before.keys() - after.keys()), *(folder.name for folder in removed)}
        result = _export(change, after, names, replaced, force=False)
    except (CatalogError, OSError) as error:
        change.discard_pending()
        return [f"not exported: {error}"]
    kept = [f"the exported copy that was replaced is in {backup}" for backup in result["backups"]]
    return [*result["conflicts"], *result["warnings"], *kept]


def check_exports(project: Project, hosts: Collection[str]) -> list[ExportCheck]:
    """Compare each copy with its original."""
    checks: list[ExportCheck] = []
    try:
        originals = find_originals(project).by_copy_name if hosts else {}
        reader = CopyReader(originals.values(), project.root)
        for folder in dict.fromkeys(map(project.skills_folder, hosts)):
            for path, status, _, _, notes in _copies(folder, originals, read_manifest(folder), None, reader):
                checks.append({"name": path.name, "path": str(path), "status": status})
                if status == "unreadable":
                    checks[-1]["error"] = notes[0]
    except (CatalogError, OSError) as error:
        checks.append({"name": MANIFEST, "path": str(project.root), "status": "unreadable", "error": str(error)})
    return checks


def find_originals(project: Project) -> Originals:
    """A copy is named like its original's folder; or, where two share that name, like the later skill itself."""
    found, clashes, walker = Originals({}, {}), [], Walker()
    by_lower_name: dict[str, Path] = {}  # some file systems ignore case
    for root in map(Path.resolve, project.skill_roots()):
        copies, start = read_manifest(root), len(str(root)) + 1
        folders = dict.fromkeys(tuple(path[start:].split(os.sep)[:-1]) for path, _ in walker.walk(root))  # noqa: PTH206
        for parts in filter(None, folders):
            if parts[0] in copies or any(parts[:depth] in folders for depth in range(1, len(parts))):
                continue
            folder = root.joinpath(*parts)
            if by_lower_name.setdefault(folder.name.lower(), folder) is folder:
                found.by_copy_name[folder.name] = folder
            else:
                clashes.append(folder)
    for folder in clashes:
        first, name = by_lower_name[folder.name.lower()], own_name(folder) or folder.name
        if name == own_name(first):
            found.shadowed[folder] = first
            continue
        for copy_name in map(folder_for, (name, f"{folder.parent.name}-{folder.name}")):
            if (taken := by_lower_name.setdefault(copy_name, folder)) is folder:
                found.by_copy_name[copy_name] = folder
                break
            if own_name(taken) == name:
                found.shadowed[folder] = taken
                break
        else:
            found.shadowed[folder] = taken
    return found


def read_manifest(folder: Path) -> dict[str, str]:
    """The digest of each copy that was written to a skills folder, by name. Raises `CatalogError` if it is damaged."""
    path = folder / MANIFEST
    try:
        return read_record(path, FORMAT_VERSION, _parse_manifest, _load_manifest) or {}
    except NotADirectoryError:
        return {}
    except NewerRecordError:
        raise CatalogError(f"{path} is from a newer skillsearch; upgrade skillsearch") from None
    except RecordError as error:
        raise CatalogError(f"{path} is damaged ({error}); fix it, or restore it from git") from None


def _load_manifest(path: Path) -> Any:
    return json.loads(decode_text(read_regular_file(str(path))))


def _parse_manifest(content: Any) -> dict[str, str]:
    return {name: digest for name, digest in content["skills"].items() if is_plain_name(name) and ":" not in name}


def _export(
    change: Transaction, originals: dict[str, Path], names: Collection[str] | None, kept: set[str], force: bool
) -> ExportResult:
    """`kept` holds the digests of content that is safe elsewhere: in a backup, or in a source."""
    hosts, advice = change.lock.hosts, f"To go on and keep a backup, run: {change.project.command('export --force')}"
    result = ExportResult(ok=True, agents=hosts, written=[], removed=[], conflicts=[], backups=[], warnings=[])
    reader = CopyReader(
        (path for name, path in originals.items() if names is None or name in names), change.project.root
    )
    for folder in dict.fromkeys(map(change.project.skills_folder, hosts)):
        before = read_manifest(folder)
        manifest = {name: digest for name, digest in before.items() if os.path.lexists(folder / name)}
        for path, status, present, wanted, notes in _copies(folder, originals, before, names, reader):
            digests = digests_of(wanted or {})
            if status == "unreadable":
                result["conflicts"] += notes
            elif status in _CONFLICTS and not force:
                result["conflicts"].append(f"{path} {_CONFLICTS[status]}, so it was left alone. {advice}")
            elif status == "ok":
                manifest |= {path.name: _digest(digests)} if path.name in manifest else {}
            else:
                loses_nothing = present.items() <= digests.items() or _digest(present) in kept
                if (status in _CONFLICTS or not loses_nothing) and (backup := change.back_up(path)):
                    result["backups"].append(backup)
                    kept.add(_digest(present))
                if wanted is None:
                    change.drop(path, present)
                    del manifest[path.name]
                else:
                    change.put(path, wanted, present)
                    manifest[path.name] = _digest(digests)
                result["removed" if wanted is None else "written"].append(str(path))
                result["warnings"] += [note for note in notes if note not in result["warnings"]]
        if manifest != before:
            change.put_file(folder / MANIFEST, encode_shared_record(FORMAT_VERSION, {"skills": manifest}))
    result["ok"] = not result["conflicts"]
    return result


def _copies(
    folder: Path,
    originals: dict[str, Path],
    manifest: dict[str, str],
    names: Collection[str] | None,
    reader: CopyReader,
) -> Iterator[_Copy]:
    for name in sorted(name for name in {*originals, *manifest} if names is None or name in names):
        path, original = folder / name, originals.get(name)
        if original is None and not os.path.lexists(path):
            continue
        if original and (
            folder in original.parents or folder in (real := original.resolve()).parents or real == path.resolve()
        ):
            continue  # the host reads the original itself
        try:
            wanted, warnings = reader.read(original) if original else (None, [])
        except CatalogError as error:
            yield _Copy(path, "unreadable", {}, None, [str(error)])
            continue
        present = digests_on_disk(path)
        status: ExportStatus
        if wanted is not None and present == digests_of(wanted):
            status = "stale" if name in manifest and _has_wrong_modes(path, wanted) else "ok"
        elif present and _digest(present) != manifest.get(name):
            status = "edited" if name in manifest else "foreign"
        else:
            status = "orphaned" if wanted is None else "stale" if present else "missing"
        yield _Copy(path, status, present, wanted, warnings)


def _has_wrong_modes(copy: Path, files: Files) -> bool:
    """Whether a file is open to more readers than its original, or differs in the executable bit."""
    modes = (((copy / path).stat().st_mode, file.mode) for path, file in files.items() if (copy / path).exists())
    return any(actual & ~wanted & 0o044 or (actual ^ wanted) & 0o100 for actual, wanted in modes)


def _digest(digests: Digests) -> str:
    return skill_digest(digests, leave_out="")
