"""`setup`: plans the changes to a host's files, saves them, and keeps a record by which they can be undone."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from skillsearch._util.files import write_atomically
from skillsearch._util.paths import make_private, state_folder
from skillsearch.errors import InputError, StateError
from skillsearch.hosts import listing
from skillsearch.hosts.entries import Entries, Record
from skillsearch.hosts.settings_file import SettingsFile
from skillsearch.loading.hosts import HOSTS, in_home

RECORD_VERSION = 1
SAVE_TRIES = 50
SERVICE_FLAGS = ("--root", "--scope", "--keyword", "--embedder", "--store")  # typing one replaces them all
HOOK_FLAGS = ("--min-score", "-k")


class Setup:
    """Our part of one host's settings.

    Args:
        host: One of `HOSTS` that has `servers_files`.
        project: Use this project's files. None takes the user's.
        typed: The flags for the server and the hook, as `--name=value`. An entry keeps those that are not typed.
    """

    def __init__(self, host: str, project: Path | None, typed: Sequence[str] = ()) -> None:
        self._host, self._project, self._typed = host, project, typed
        place: Callable[[str], Path] = project.joinpath if project else in_home
        self._servers = place(HOSTS[host].servers_files[bool(project)])
        self._hooks = place(name) if (name := HOSTS[host].hooks_file) else None
        self._listing = listing.settings_file(host, project)
        self.paths = list(dict.fromkeys(filter(None, [self._servers, self._hooks, self._listing])))

    def flags(self, blank: bool = False) -> list[str]:
        """The flags that the hook, or for a host without one the server, will have. `blank` ignores the file's."""
        entries = self._open(self._hooks or self._servers, blank)[2]
        return self._merge(entries.hook_flags() if self._hooks else entries.server_flags())

    def added_listing(self) -> listing.Settings:
        """The settings that earlier runs added to trim the listing."""
        return self._open(self._listing)[2].listing() if self._listing else {}

    def wrapped_hook(self) -> Path | None:
        """The file in which the user has made our hook part of another command. Such a hook is never changed."""
        return (
            self._hooks if self._hooks and self._open(self._hooks, allow_comments=True)[2].has_wrapped_hook() else None
        )

    def preview(self, trim: listing.Settings) -> dict[Path, str]:
        """For each file, the text of our entries alone."""
        files = [self._add(path, trim, blank=True)[0] for path in self.paths]
        return {file.path: file.render() for file in files if file.changed}

    def describe(self, path: Path, trim: listing.Settings) -> str:
        """What we keep in one of `paths`, in words. Empty if nothing."""
        sections = ", ".join(section or ", ".join(values) for section, values in trim.items() if values)
        sections += "; it is yours alone, so do not commit it" if sections and self._project else ""
        parts = [(self._servers, "MCP server"), (self._hooks, "hooks"), (self._listing, sections)]
        return ", ".join(part for place, part in parts if place == path and part)

    def check(self, trim: listing.Settings | None) -> None:
        """Raise `InputError` now if any of the files could not be saved, so that none is."""
        for path in self.paths:
            file, _ = self._remove(path) if trim is None else self._add(path, trim)
            if file.changed:
                file.render()

    def save(self, trim: listing.Settings | None) -> list[Path]:
        """Add our entries with this trim of the listing, or with None remove them all.

        Returns:
            The files that changed.

        Raises:
            InputError: If a file cannot be edited.
            StateError: If the record cannot be read.
        """
        self.check(trim)
        return [path for path in self.paths if self._save(path, trim)]

    def _save(self, path: Path, trim: listing.Settings | None) -> bool:
        # A running host saves its files at any moment, so each try starts from a fresh reading.
        for _ in range(SAVE_TRIES):
            file, record = self._remove(path) if trim is None else self._add(path, trim)
            if trim is not None and file.changed:  # first, so that a kill leaves no entry without its record
                _write_record(path, record)
            if not file.changed or file.save(delete_if_empty="" not in record.empty):
                if trim is None:
                    _record_path(path).unlink(missing_ok=True)
                return file.changed
        raise InputError(f"another program keeps changing {path}; close {self._host} and try again")

    def _open(
        self, path: Path, blank: bool = False, allow_comments: bool = False
    ) -> tuple[SettingsFile, Record, Entries]:
        file, record = SettingsFile(path, blank, allow_comments), Record() if blank else _read_record(path)
        return file, record, Entries(file, record, self._host, portable=bool(self._project))

    def _add(self, path: Path, trim: listing.Settings, blank: bool = False) -> tuple[SettingsFile, Record]:
        file, record, entries = self._open(path, blank)
        if path == self._servers:
            flags = self._merge(entries.server_flags(), leave_out=HOOK_FLAGS)
            needed = HOSTS[self._host].server_args
            entries.add_server(flags + list(needed) * (not set(needed[:1]) & set(map(_flag_name, flags))))
        if path == self._hooks:
            entries.add_hooks(self._merge(entries.hook_flags()))
        if path == self._listing:
            entries.set_listing(trim)
        return file, record

    def _remove(self, path: Path) -> tuple[SettingsFile, Record]:
        file, record, entries = self._open(path, allow_comments=True)
        entries.remove()
        return file, record

    def _merge(self, old: Sequence[str], leave_out: Sequence[str] = ()) -> list[str]:
        """An entry's flags, with the typed ones in place of those of their kind."""
        typed = [flag for flag in self._typed if _flag_name(flag) not in leave_out]
        replaced = {"--for", *map(_flag_name, typed)}
        replaced.update(SERVICE_FLAGS if replaced & set(SERVICE_FLAGS) else ())
        kept, name = [], ""
        for word in old:
            name = _flag_name(word) if word.startswith("-") else name
            if name not in replaced:
                kept.append(word)
        flags = [f"--for={self._host}", *kept, *typed]
        return [_for_team(word, self._project) for word in flags] if self._project else flags


def _flag_name(word: str) -> str:
    return word.partition("=")[0]


def _for_team(word: str, project: Path) -> str:
    """A flag or its value with no path of this machine."""
    flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    if Path(value).is_absolute() and (folder := Path(value).resolve()).is_relative_to(project):
        return f"{flag}{equals}{folder.relative_to(project).as_posix()}"
    if Path(value).is_absolute() or ("://" not in value and Path(value.partition(":")[2]).is_absolute()):
        raise InputError(f"{word} works only on this machine, and --project writes the team's files; leave one out")
    return word


def _record_path(settings: Path) -> Path:
    return state_folder() / "setup" / f"{hashlib.sha256(os.fsencode(settings.resolve())).hexdigest()[:32]}.json"


def _read_record(settings: Path) -> Record:
    path = _record_path(settings)
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > RECORD_VERSION:
            raise StateError(f"{path} has format {stored['version']}, from a newer skillsearch. Upgrade skillsearch")
        return Record(dict(stored["empty"]), dict(stored["replaced"]), dict(stored["listing"]))
    except FileNotFoundError:
        return Record()
    except (ValueError, LookupError, TypeError) as error:
        raise StateError(
            f"cannot read {path}, the record of what was added to {settings}. Mend or delete it"
        ) from error


def _write_record(settings: Path, record: Record) -> None:
    path = _record_path(settings)
    make_private(path.parent)
    stored = {"version": RECORD_VERSION, "file": str(settings), **asdict(record)}
    write_atomically(path, [json.dumps(stored, indent=1).encode()], private=True)
