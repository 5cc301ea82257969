"""Resolves git's conflicts in the files that a team commits, from the three versions in git's index."""

import json
from pathlib import Path
from typing import Any

from skillsearch._util.records import MALFORMED
from skillsearch.catalog.git.run import call_git, redact, run_git
from skillsearch.catalog.lockfile import FORMAT_VERSION, Lock, load_record_text, parse_lock, read_lock
from skillsearch.catalog.sources.spec import BUILT_IN
from skillsearch.errors import CatalogError
from skillsearch.loading.io import decode_text

Record = dict[str, Any]
_TABLES = ("skills", "sources")
_ABSENT = object()


def read_or_merge_lock(path: Path) -> Lock:
    """As `read_lock`. One that git left in conflict is merged, and has `is_merged` set. Nothing is written."""
    try:
        return read_lock(path)
    except CatalogError:
        versions = unmerged_versions(path)
        if not versions:
            raise
    try:
        if any(version.get("version", 1) > FORMAT_VERSION for version in versions):
            raise ValueError("one side is from a newer skillsearch")
        lock = parse_lock(_merge_locks(path, *versions))
    except MALFORMED as error:
        raise CatalogError(f"cannot resolve the conflict in {path}: {redact(str(error))}") from None
    lock.is_merged = True
    return lock


def unmerged_versions(path: Path) -> list[Record]:
    """The base, ours and theirs of a JSON file in conflict, each empty where there is none. Otherwise no versions."""
    stages: dict[str, Record] = {"1": {}, "2": {}, "3": {}}
    try:
        rows = run_git("-C", path.parent, "ls-files", "--unmerged", "--", path.name).splitlines()
        for _, blob, stage, *_ in map(str.split, rows):
            stages[stage] = load_record_text(decode_text(call_git("-C", path.parent, "cat-file", "blob", blob)[1]))
    except (CatalogError, FileNotFoundError, *MALFORMED):  # no repository, or a side that was broken already
        return []
    return list(stages.values()) if rows else []


def merge_records(path: Path, base: Record, ours: Record, theirs: Record) -> Record:
    """Each side's changes. An entry, such as a skill's, is taken whole. Raises `CatalogError` if both changed one."""
    conflicts = []

    def merge(base: Record, ours: Record, theirs: Record, is_top: bool) -> Record:
        merged: Record = {}
        for key in {**ours, **theirs}:
            old, mine, other = (side.get(key, _ABSENT) for side in (base, ours, theirs))
            if is_top and key in _TABLES:
                merged[key] = merge(base.get(key, {}), ours.get(key, {}), theirs.get(key, {}), is_top=False)
            elif is_top and key == "hosts":
                before, *after = (set(side.get(key, ())) for side in (base, ours, theirs))
                merged[key] = sorted((after[0] | after[1]) - before | after[0] & after[1])
            elif is_top and key == "version":
                merged[key] = max(side.get(key, 1) for side in (ours, theirs))
            elif old in (mine, other) or mine == other:
                merged[key] = other if mine == old else mine
            else:
                conflicts.append(key)
        return {key: value for key, value in merged.items() if value is not _ABSENT}

    merged = merge(base, ours, theirs, is_top=True)
    if conflicts:
        advice = "Edit it, or take one side's file with `git checkout --ours` or `--theirs`"
        raise CatalogError(f"{path} holds a merge conflict: both sides changed {', '.join(conflicts)}. {advice}")
    return merged


def _merge_locks(path: Path, base: Record, ours: Record, theirs: Record) -> Record:
    """Skills name their sources, and the sides may have named, renamed or removed those differently."""
    old, mine, other = map(parse_lock, (base, ours, theirs))
    for name, source in list(other.sources.items()):
        is_clash = name not in old.sources and name in mine.sources and mine.sources[name].identity != source.identity
        if is_clash:
            other.rename_source(source, Lock({**other.sources, **mine.sources}).free_name(name))
    sides = [json.loads(lock.to_bytes()) for lock in (old, mine, other)]
    merged = merge_records(path, *sides)
    sources = merged["sources"]
    for skill in merged["skills"].values():
        name = skill["source"]
        if name != BUILT_IN and name not in sources:
            entry = next(side["sources"][name] for side in reversed(sides) if name in side["sources"])
            renamed = [other_name for other_name in sources if sources[other_name] == entry]
            if renamed:
                skill["source"] = renamed[0]
            else:
                sources[name] = entry | {"removed": True}
    return merged
