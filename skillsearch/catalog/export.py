"""Copies of the project's skills in other hosts' folders.

A manifest in each folder has the digest of every copy as it was written, so only untouched copies are ever replaced.
"""

import json
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from skillsearch.catalog.project import Project, Result
from skillsearch.catalog.skill_files import Digests, digests_of, digests_on_disk, read_folder, skill_digest
from skillsearch.catalog.sources.spec import is_plain_name
from skillsearch.catalog.transaction import Change, changing, current_lock
from skillsearch.errors import CatalogError, InputError, SkillFileError
from skillsearch.loading.discovery import Walker
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.io import decode_text, read_regular_file

MANIFEST = ".skillsearch-exports.json"
FORMAT_VERSION = 1


def export_skills(project: Project, agents: str | Iterable[str] | None, force: bool) -> Result:
    chosen = [agents] if isinstance(agents, str) else list(agents or ())
    if unknown := [host for host in chosen if host not in HOSTS]:
        raise InputError(f"there is no host {unknown[0]!r}; choose among {', '.join(HOSTS)}")
    with changing(project) as change:
        change.lock.hosts = sorted({*change.lock.hosts, *chosen})
        if not change.lock.hosts:
            raise InputError(f"no host has been chosen yet; name some of {', '.join(HOSTS)}")
        return _Export(project, change, force).run(None)


def sync_exports(project: Project, names: Collection[str]) -> list[str]:
    """Carry a change to these skill folders into the chosen hosts. Returns warnings."""
    if not current_lock(project).hosts:
        return []
    try:
        with changing(project) as change:
            result = _Export(project, change, force=False).run(names)
    except (CatalogError, OSError) as error:
        return [f"not exported: {error}"]
    return [*result["conflicts"], *result["warnings"]]


def find_originals(project: Project, only: Collection[str] | None = None) -> dict[str, Path]:
    """By folder name: each skill of the project (with `only`, of those) that is no copy and no part of another."""
    originals: dict[str, Path] = {}
    walker = Walker()
    for root in project.skill_roots():
        copies, start = read_manifest(root), len(str(root)) + 1
        folders = dict.fromkeys(tuple(path[start:].split(os.sep)[:-1]) for path, _ in walker.walk(root))  # noqa: PTH206
        for parts in filter(None, folders):
            is_copy = len(parts) == 1 and parts[0] in copies
            is_inner = any(parts[:depth] in folders for depth in range(1, len(parts)))
            if not (is_copy or is_inner) and (only is None or parts[-1] in only):
                originals.setdefault(parts[-1], root.joinpath(*parts))
    return originals


def read_manifest(folder: Path) -> dict[str, str]:
    try:
        content = json.loads(decode_text(read_regular_file(str(folder / MANIFEST))))
        if content["version"] > FORMAT_VERSION:
            raise CatalogError(f"{folder / MANIFEST} is from a newer skillsearch; upgrade skillsearch")
        return {name: digest for name, digest in content["skills"].items() if is_plain_name(name) and ":" not in name}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SkillFileError) as error:
        raise CatalogError(f"{folder / MANIFEST} is damaged ({error}); mend it, or restore it from git") from None


class _Export:
    def __init__(self, project: Project, change: Change, force: bool) -> None:
        self._project, self._change, self._force = project, change, force
        self._report: dict[str, list[str]] = {k: [] for k in ("written", "removed", "conflicts", "backups", "warnings")}

    def run(self, only: Collection[str] | None) -> Result:
        hosts, originals = self._change.lock.hosts, find_originals(self._project, only)
        for folder in dict.fromkeys(map(self._project.skills_folder, hosts)):
            before = read_manifest(folder)
            manifest = dict(before)
            for name in sorted({*originals, *before}):
                if only is None or name in only:
                    self._mirror(originals.get(name), folder / name, manifest, is_named=only is not None)
            if manifest != before:
                content = json.dumps({"version": FORMAT_VERSION, "skills": manifest}, indent=2, sort_keys=True)
                self._change.put(folder / MANIFEST, f"{content}\n".encode())
        return {"ok": not self._report["conflicts"], "agents": hosts, **self._report}

    def _mirror(self, original: Path | None, copy: Path, manifest: dict[str, str], is_named: bool) -> None:
        if original and ((real := original.resolve()) == copy.resolve() or real.is_relative_to(copy.parent)):
            return
        try:
            files, warnings = read_folder(original) if original else ({}, [])
        except CatalogError as error:
            self._report["conflicts"].append(str(error))
            return
        wanted, present = _digest(digests_of(files)), _digest(digests_on_disk(copy))
        if original and wanted == present:
            if copy.name in manifest:
                manifest[copy.name] = wanted
            return
        if os.path.lexists(copy) and present != manifest.get(copy.name):
            if not self._force:
                fault = "has been edited" if copy.name in manifest else "was not put there by skillsearch"
                advice = "To go on and keep a backup, run: skillsearch export --force"
                self._report["conflicts"].append(f"{copy} {fault}, so it was left alone. {advice}")
                return
            self._report["backups"].append(self._project.back_up(copy))
        elif not (original or is_named) and os.path.lexists(copy):  # deleted by hand: this may be its last copy
            self._report["backups"].append(self._project.back_up(copy))
        self._report["written" if original else "removed"].append(str(copy))
        self._report["warnings"] += warnings
        if original:
            self._change.put(copy, files)
            manifest[copy.name] = wanted
        else:
            self._change.drop(copy)
            del manifest[copy.name]


def _digest(digests: Digests) -> str:
    return skill_digest(digests, leave_out="")
