"""`setup`: plans the changes to a host's files, saves them, and keeps a record by which they can be undone."""

import hashlib
import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from skillsearch._util.paths import state_folder
from skillsearch._util.records import NewerRecordError, RecordError, read_record, write_record
from skillsearch.errors import InputError, StateError
from skillsearch.hosts.entries import MODULE, NAME, Entries, SetupRecord
from skillsearch.hosts.settings_file import SettingsFile
from skillsearch.loading.hosts import Host, in_home
from skillsearch.loading.hosts.base import AddedSettings

RECORD_VERSION = 1
SAVE_TRIES = 50


@dataclass
class Setup:
    """Our part of one host's settings.

    A `trim` holds the settings that shorten the listing. Where it may be None, that removes all our entries.
    """

    host: Host
    project: Path | None  # None for the user's files
    service_flags: Sequence[str]  # typed, as `--name=value`, for the server and the hook. An entry keeps its others
    hook_flags: Sequence[str]  # the same, for the hook alone
    service_names: Collection[str]  # of all the flags that the service has, since typing one replaces them all

    def __post_init__(self) -> None:
        self._servers = self.host.servers_path(self.project)
        self._hooks = None
        if self.host.hooks_file:
            self._hooks = self.project / self.host.hooks_file if self.project else in_home(self.host.hooks_file)
        self._listing = self.host.trim_path(self.project)
        self.paths = list(dict.fromkeys(filter(None, [self._servers, self._hooks, self._listing])))

    def flags(self, blank: bool = False) -> list[str]:
        """The flags that the hook, or for a host without one the server, will have. `blank` ignores the file's."""
        entries = self._open(self._hooks or self._servers, blank)
        return self._merge(entries.hook_flags() if self._hooks else entries.server_flags(), self.hook_flags)

    def added_listing(self) -> AddedSettings:
        """The settings that earlier runs added to trim the listing."""
        return self._open(self._listing).listing() if self._listing else {}

    def wrapped_hook(self) -> Path | None:
        """The file in which the user has made our hook part of another command. Such a hook is never changed."""
        if self._hooks and self._open(self._hooks, allow_comments=True).has_wrapped_hook():
            return self._hooks
        return None

    def preview(self, trim: AddedSettings) -> dict[Path, str]:
        """For each file, the text of our entries alone."""
        files = [self._edit(path, trim, blank=True).file for path in self.paths]
        return {file.path: file.render() for file in files if file.changed}

    def describe(self, path: Path, trim: AddedSettings) -> str:
        """What we keep in one of `paths`, in words. Empty if nothing."""
        sections = ", ".join(section or ", ".join(values) for section, values in trim.items() if values)
        if sections and self.project:
            sections += "; it is yours alone, so do not commit it"
        parts = [(self._servers, "MCP server"), (self._hooks, "hooks"), (self._listing, sections)]
        return ", ".join(part for place, part in parts if place == path and part)

    def check(self, trim: AddedSettings | None) -> None:
        """Raise `InputError` now if any of the files could not be saved, so that none is."""
        for path in self.paths:
            file = self._edit(path, trim).file
            if file.changed:
                file.render()

    def save(self, trim: AddedSettings | None) -> list[Path]:
        """Edit the files, and return those that changed."""
        self.check(trim)
        return [path for path in self.paths if self._save(path, trim)]

    def _save(self, path: Path, trim: AddedSettings | None) -> bool:
        # A running host saves its files at any moment, so each try starts from a fresh reading.
        for _ in range(SAVE_TRIES):
            entries = self._edit(path, trim)
            file = entries.file
            if trim is not None and file.changed:  # first, so that a kill leaves no entry without its record
                content = {"file": str(path), **asdict(entries.record)}
                write_record(_record_path(path), RECORD_VERSION, content, indent=1)
            if not file.changed or file.save(delete_if_empty="" not in entries.record.empty):
                if trim is None:
                    _record_path(path).unlink(missing_ok=True)
                return file.changed
        raise InputError(f"another program keeps changing {path}; close {self.host.name} and try again")

    def _open(self, path: Path, blank: bool = False, allow_comments: bool = False) -> Entries:
        file = SettingsFile(path, blank, allow_comments)
        program = [NAME] if self.project else [sys.executable, *MODULE]  # a team's file must not name this Python
        return Entries(file, SetupRecord() if blank else _read_record(path), self.host, program)

    def _edit(self, path: Path, trim: AddedSettings | None, blank: bool = False) -> Entries:
        """A fresh reading of one file, with our changes not yet saved."""
        entries = self._open(path, blank, allow_comments=trim is None)
        if trim is None:
            entries.remove()
            return entries
        if path == self._servers:
            flags = self._merge(entries.server_flags())
            needed = self.host.server_args
            if needed and needed[0] not in map(_flag_name, flags):
                flags += needed
            entries.add_server(flags)
        if path == self._hooks:
            entries.add_hooks(self._merge(entries.hook_flags(), self.hook_flags))
        if path == self._listing:
            entries.set_listing(trim)
        return entries

    def _merge(self, old: Sequence[str], own: Sequence[str] = ()) -> list[str]:
        """An entry's flags, with the service's typed ones and its `own` in place of those of their kind."""
        replaced = {"--for", *map(_flag_name, own)}
        if self.service_flags:
            replaced.update(self.service_names)
        kept = []
        name = ""
        for word in old:
            if word.startswith("-"):
                name = _flag_name(word)
            if name not in replaced:
                kept.append(word)
        flags = [f"--for={self.host.name}", *kept, *self.service_flags, *own]
        return [_for_team(word, self.project) for word in flags] if self.project else flags


def _flag_name(word: str) -> str:
    return word.partition("=")[0]


def _for_team(word: str, project: Path) -> str:
    """A flag or its value with no path of this machine."""
    flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    if Path(value).is_absolute() and Path(value).resolve().is_relative_to(project):
        return f"{flag}{equals}{Path(value).resolve().relative_to(project).as_posix()}"
    if Path(value).is_absolute() or ("://" not in value and Path(value.partition(":")[2]).is_absolute()):
        raise InputError(f"{word} works only on this machine, and --project writes the team's files; leave one out")
    return word


def _record_path(settings: Path) -> Path:
    return state_folder() / "setup" / f"{hashlib.sha256(os.fsencode(settings.resolve())).hexdigest()[:32]}.json"


def _read_record(settings: Path) -> SetupRecord:
    path = _record_path(settings)
    try:
        return read_record(path, RECORD_VERSION, _parse_record) or SetupRecord()
    except NewerRecordError as error:
        raise StateError(f"{path} has format {error.version}, from a newer skillsearch. Upgrade skillsearch") from None
    except RecordError as error:
        message = f"cannot read {path}, the record of what was added to {settings}. Mend or delete it"
        raise StateError(message) from error


def _parse_record(stored: Any) -> SetupRecord:
    return SetupRecord(dict(stored["empty"]), dict(stored["replaced"]), dict(stored["listing"]))
