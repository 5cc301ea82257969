"""`skillsearch.lock`, and what it held before. It is checked strictly: people merge it, and it comes with a clone."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from skillsearch._util import records
from skillsearch.catalog.git.run import redact, run_git
from skillsearch.catalog.project import LOCK_FILE, Project
from skillsearch.catalog.sources.spec import BUILT_IN, Source, check_path
from skillsearch.catalog.validation import folder_for
from skillsearch.errors import CatalogError
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.io import decode_text, read_regular_file

FORMAT_VERSION = 2  # adds archives and accepted edits. A lock with neither is written as 1, which 0.2.0 can read
COMMIT_CHARS = 40
ONCE_LOCKED = "locked-skills.json"  # in the project's state folder
ONCE_LOCKED_VERSION = 1


@dataclass(frozen=True)
class Locked:
    """One installed skill. `sha256` covers all of `files` but the provenance."""

    source: str
    commit: str
    path: str
    sha256: str
    files: dict[str, str]
    fork: bool = False
    archive_sha256: str = ""  # of the zip file that it came from
    accepted_edits: dict[str, str | None] = field(default_factory=dict)  # digests; None for a deleted file

    @property
    def expected(self) -> dict[str, str]:
        """`files`, with the accepted edits."""
        return {path: digest for path, digest in (self.files | self.accepted_edits).items() if digest is not None}


@dataclass
class Lock:
    sources: dict[str, Source] = field(default_factory=dict)
    retired: set[str] = field(default_factory=set)  # sources that were removed, and that installed skills still need
    skills: dict[str, Locked] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    as_read: dict[str, Any] = field(default_factory=dict, compare=False)  # so that people's own keys are written back
    is_merged: bool = False  # from the sides of a conflict, which the file still holds

    def active_sources(self) -> list[Source]:
        return [source for name, source in sorted(self.sources.items()) if name not in self.retired]

    def same_source(self, source: Source) -> Source | None:
        """The entry that fetches the same as `source`, whatever it is called."""
        return next((known for known in self.sources.values() if known.identity == source.identity), None)

    def add_source(self, source: Source) -> Source:
        """Add or revive a source. Returns its entry, which has a number added to its name if that was taken."""
        entry = self.same_source(source) or replace(source, name=self.free_name(source.name))
        self.sources[entry.name] = entry
        self.retired.discard(entry.name)
        return entry

    def free_name(self, name: str) -> str:
        numbered = (f"{name}-{number}" for number in count(2))
        return next(each for each in chain([name], numbered) if each not in self.sources)

    def rename_source(self, source: Source, name: str) -> Source:
        if name in self.sources:
            raise CatalogError(f"the lock has another source named {name!r}; choose another name")
        self.sources[name] = replace(self.sources.pop(source.name), name=name)
        for folder, skill in self.skills.items():
            if skill.source == source.name:
                self.skills[folder] = replace(skill, source=name)
        entries = self.as_read.get("sources", {})
        if source.name in entries:
            entries[name] = entries.pop(source.name)
        return self.sources[name]

    def to_bytes(self) -> bytes:
        needed = {skill.source for skill in self.skills.values()}
        sources = {
            name: {
                "url": source.url,
                "ref": source.ref,
                "path": source.path,
                "is_archive": source.is_archive,
                "removed": name in self.retired,
            }
            for name, source in self.sources.items()
            if name in needed or name not in self.retired
        }
        skills = {
            name: vars(skill) | {"accepted_edits": skill.accepted_edits or False} for name, skill in self.skills.items()
        }
        content = self.as_read | {"hosts": self.hosts}
        for section, entries in (("sources", sources), ("skills", skills)):
            before = self.as_read.get(section, {})
            content[section] = {name: _merged(before.get(name, {}), entry) for name, entry in entries.items()}
        has_archive = any(self.sources[name].is_archive for name in sources)
        needs_2 = has_archive or any(skill.accepted_edits for skill in self.skills.values())
        return records.encode_shared_record(2 if needs_2 else 1, content)


def read_lock(path: Path) -> Lock:
    try:
        return records.read_record(path, FORMAT_VERSION, parse_lock, _load) or Lock()
    except records.NewerRecordError as newer:
        fault = f"the lock file has format {newer.version}, from a newer skillsearch"
        raise CatalogError(f"{fault}; upgrade skillsearch") from None
    except (OSError, records.RecordError) as error:
        raise CatalogError(f"cannot use {path}: {redact(str(error))}. Fix it, or restore it from git") from None


def once_locked(project: Project) -> set[str]:
    """The folders that were in the lock file when a command ran here. A lost record only keeps more skills."""
    with suppress(OSError, records.RecordError):
        path = project.state / ONCE_LOCKED
        return records.read_record(path, ONCE_LOCKED_VERSION, lambda record: set(map(str, record["skills"]))) or set()
    return set()


def remember_locked(project: Project, locked: Iterable[str]) -> None:
    """Add these names to `once_locked`, and forget those whose folders are gone."""
    before = once_locked(project)
    names = {name for name in before.union(locked) if os.path.lexists(project.host_folder() / name)}
    if names != before:
        with suppress(OSError):
            records.write_record(project.state / ONCE_LOCKED, ONCE_LOCKED_VERSION, {"skills": sorted(names)})


def was_committed(project: Project, name: str, sha256: str) -> bool:
    """Whether a commit of the lock file held this version of a skill under this name."""
    log = ("log", "--no-show-signature", "--format=%H", "--full-history", "--no-textconv")
    with suppress(CatalogError):  # no git, or no repository
        for commit in run_git("-C", project.root, *log, f"-S{sha256}", "--", LOCK_FILE).split():
            with suppress(CatalogError, *records.MALFORMED):
                text = run_git("-C", project.root, "cat-file", "blob", f"{commit}:./{LOCK_FILE}")
                if json.loads(os.fsencode(text))["skills"][name]["sha256"] == sha256:
                    return True
    return False


def _load(path: Path) -> Any:
    return load_record_text(decode_text(read_regular_file(str(path))))


def load_record_text(text: str) -> Any:
    if not text.strip():
        raise FileNotFoundError  # an empty file counts as none
    if re.search(r"^<{7} ", text, re.MULTILINE):
        raise ValueError("it holds a merge conflict, which `skillsearch install` can resolve while git is merging")
    content = json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    _field(content, "version", int)
    return content


def _merged(as_read: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """An entry with people's own keys kept, and ours left out where they have the default value."""
    return {key: value for key, value in (as_read | entry).items() if key not in entry or value not in ("", False)}


def parse_lock(content: Any) -> Lock:
    lock = Lock(hosts=_field(content, "hosts", list, []), as_read=content)
    if any(not isinstance(host, str) or host not in HOSTS for host in lock.hosts):
        raise ValueError(f"'hosts' may hold only {', '.join(HOSTS)}")
    for name, entry in _field(content, "sources", dict, {}).items():
        ref = _field(entry, "ref", str, "", name)
        path = _field(entry, "path", str, "", name)
        is_archive = _field(entry, "is_archive", bool, False, name)
        lock.sources[name] = Source(name, _field(entry, "url", str, None, name), ref, path, is_archive)
        if _field(entry, "removed", bool, False, name):
            lock.retired.add(name)
    for name, entry in _field(content, "skills", dict, {}).items():
        source = _field(entry, "source", str, None, name)
        commit = _field(entry, "commit", str, None, name)
        sha256 = _field(entry, "sha256", str, None, name)
        if name != folder_for(name):
            raise ValueError(f"{name!r} is not a name for a skill's folder")
        if source != BUILT_IN and source not in lock.sources:
            raise ValueError(f"the source {source!r} of {name!r} is not among its sources")
        if not re.fullmatch(f"[0-9a-f]{{{COMMIT_CHARS}}}", commit):
            raise ValueError(f"the commit of {name!r} is not a full commit id")
        path = check_path(_field(entry, "path", str, "", name))
        files = _field(entry, "files", dict, {}, name)
        is_fork = _field(entry, "fork", bool, False, name)
        archive = _field(entry, "archive_sha256", str, "", name)
        accepted = _field(entry, "accepted_edits", dict, {}, name)
        lock.skills[name] = Locked(source, commit, path, sha256.lower(), files, is_fork, archive, accepted)
    return lock


def _field(entry: Any, key: str, kind: type, default: Any = None, owner: str = "") -> Any:
    value = entry.get(key, default) if isinstance(entry, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f"{repr(owner) if owner else 'it'} needs {key!r}, of the type {kind.__name__}")
    return value


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """After a merge that kept both sides, JSON's rule would silently let the last win."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f"it has two different entries for {key!r}")
    return found
