"""`setup`: plans the changes to a host's files, saves them, and keeps a record by which they can be undone."""

import json
import logging
import os
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from skillsearch._util.files import write_atomically
from skillsearch._util.paths import make_private, project_root, state_folder
from skillsearch.errors import InputError, StateError
from skillsearch.hosts.commands import MODULE, NAME, TOOL_OPTIONS, flag_name, serves_hook, split_flags
from skillsearch.hosts.entries import Entries
from skillsearch.hosts.settings_file import SettingsFile
from skillsearch.hosts.setup_record import (
    JsonObject,
    SetupRecord,
    delete_record,
    load_record,
    recorded_files,
    save_record,
)
from skillsearch.loading.hosts import Host
from skillsearch.loading.hosts.base import Setting

logger = logging.getLogger(__name__)

SAVE_TRIES = 50

Trimming = Sequence[Setting]


@dataclass
class Setup:
    """Our part of one host's settings.

    A `trim` holds the settings that shorten the listing. Where it may be None, that removes all our entries.
    """

    host: Host
    project: Path | None  # None for the user's files
    service_names: Collection[str]  # of all the flags that the service has, since typing one replaces them all
    service_flags: Sequence[str] = ()  # typed, as `--name=value`, for the server and the hook. An entry keeps others
    hook_flags: Sequence[str] = ()  # the same, for the hook alone
    blank: bool = False  # ignore what the files hold
    backups: list[Path] = field(default_factory=list)  # that `save` has made

    def __post_init__(self) -> None:
        self.servers_path = self.host.servers_path(self.project)
        self.hooks_path = self.host.hooks_path(self.project)
        self.rules_path = self.host.rules_path(self.project)
        self._trim_path = self.host.trim_path(self.project)
        paths = [self.servers_path, self.hooks_path, self.rules_path, self._trim_path]
        self.paths = list(dict.fromkeys(filter(None, paths)))
        self.restricted_in = self.host.search_restricted_in()

    def open(self, path: Path, allow_comments: bool = False) -> Entries:
        file = SettingsFile(path, self.blank, allow_comments or path.name in self.host.reads_comments_in)
        program = [NAME] if self.project else [sys.executable, *MODULE]  # a team's file must not name this Python
        return Entries(file, SetupRecord() if self.blank else load_record(path), self.host, program)

    def flags(self) -> list[str]:
        """The flags that the hook, or for a host without one the server, will have."""
        server = self.open(self.servers_path)
        if not self.hooks_path:
            return self._merge(server.server_flags())
        flags = split_flags(server.server_flags())
        for_tool = [word for flag in flags if flag_name(flag[0]) in self.service_names for word in flag]
        return self._merge(self.open(self.hooks_path).hook_flags(for_tool), self.hook_flags)

    def added_trim(self) -> dict[Path, list[Setting]]:
        """What earlier runs added to the files that can trim the listing here."""
        added = {}
        for path in filter(None, map(self.host.trim_path, (None, project_root()))):
            try:
                entries = Entries(SettingsFile(path, allow_comments=True), load_record(path), self.host, [])
            except (InputError, StateError):  # if this run has to write the file, `check` says what is wrong with it
                continue
            added[path] = entries.added() + entries.outdated()
        return added

    def wrapped_hook(self) -> Path | None:
        """The file in which the user has made our hook part of another command. Such a hook is never changed."""
        if self.hooks_path and self.open(self.hooks_path, allow_comments=True).has_wrapped_hook():
            return self.hooks_path
        return None

    def preview(self, trim: Trimming) -> dict[Path, str]:
        """The text that each file would have."""
        files = [self._edit(path, trim).file for path in self.paths]
        return {file.path: file.render() for file in files if file.changed}

    def describe(self, path: Path, trim: Trimming) -> str:
        """What we keep in one of `paths`, in words. Empty if nothing."""
        parts = [(self.servers_path, "MCP server"), (self.hooks_path, "hooks")]
        names = [part for place, part in parts if place == path]
        names += [".".join(setting.keys) for setting in self._settings(path, trim)]
        is_own = trim and self.project and path == self._trim_path
        return ", ".join(names) + ("; it is yours alone, so do not commit it" if is_own else "")

    def check(self, trim: Trimming | None) -> None:
        """Raise `InputError` now if any of the files could not be saved, so that none is."""
        for path in self.paths:
            file = self._edit(path, trim).file
            if file.changed:
                file.render()

    def save(self, trim: Trimming | None) -> list[Path]:
        """Edit the files, and return those that changed."""
        self.check(trim)
        changed = [path for path in self.paths if self._save(partial(self._edit, path, trim), is_undo=trim is None)]
        for path in self.outdated_files():
            try:
                if self._save(partial(self._take_back_outdated, path)):
                    changed.append(path)
            except (InputError, OSError) as error:
                logger.warning("%s", error)
        return changed

    def outdated_files(self) -> list[Path]:
        """Those in which an earlier release trimmed the listing. The user's setup covers every project's."""
        files = list(self.paths)
        if not self.project:
            files += [file for _, file in recorded_files() if file in map(self.host.trim_path, file.parents)]
        outdated = []
        for file in dict.fromkeys(files):
            with suppress(StateError):
                if load_record(file).outdated:
                    outdated.append(file)
        return outdated

    def _take_back_outdated(self, path: Path) -> Entries:
        entries = self.open(path, allow_comments=True)
        entries.take_back_outdated()
        return entries

    def _save(self, edit: Callable[[], Entries], is_undo: bool = False) -> bool:
        backup = state_folder() / "backups" / time.strftime(f"%Y%m%d-%H%M%S-setup-{os.urandom(4).hex()}.json")
        # A running host saves its files at any moment, so each try starts from a fresh reading.
        for _ in range(SAVE_TRIES):
            entries = edit()
            file = entries.file
            record = entries.record
            earlier = load_record(file.path)
            if entries.set_aside:
                make_private(backup.parent)
                content = {"file": str(file.path), "entries": entries.set_aside}
                write_atomically(backup, [json.dumps(content, indent=2, default=str).encode()], private=True)
            if file.changed and not is_undo:  # first, so that a kill leaves nothing of ours without its record
                save_record(file.path, replace(record, added=earlier.added + record.added, outdated=earlier.outdated))
            if not file.changed or file.save(delete_if_empty="" not in record.empty):
                if is_undo:
                    delete_record(file.path)
                elif file.changed or record != earlier:
                    save_record(file.path, record)
                if entries.set_aside:
                    self.backups.append(backup)
                return file.changed
            if not is_undo:
                save_record(file.path, earlier)
        raise InputError(f"another program keeps changing {file.path}; close {self.host.name} and try again")

    def _edit(self, path: Path, trim: Trimming | None) -> Entries:
        """A fresh reading of one file, with our changes not yet saved."""
        entries = self.open(path, allow_comments=trim is None)
        if trim is None:
            entries.remove()
            return entries
        if path == self.servers_path:
            flags = self._merge(entries.server_flags())
            needed = self.host.server_args
            if needed and needed[0] not in map(flag_name, flags):
                flags += needed
            entries.add_server(flags)
        if path == self.hooks_path:
            flags = self.flags()
            entries.add_hooks(flags, self._tool_options(flags))
        settings = self._settings(path, trim)
        is_restricted_here = self.restricted_in and self.restricted_in.is_relative_to(project_root())
        if is_restricted_here and not self.project:  # our rule yields to that one, and still serves other projects
            settings += [setting for setting in entries.added() if setting == self.host.search_rule]
        entries.set_settings(settings)
        return entries

    def _settings(self, path: Path, trim: Trimming) -> list[Setting]:
        settings = list(trim) if path == self._trim_path else []
        if path == self.rules_path and self.host.search_rule and not self.restricted_in:
            settings.append(self.host.search_rule)
        return settings

    def _tool_options(self, flags: Sequence[str]) -> JsonObject | None:
        """What a tool hook's input needs to act as a hook with these `flags`. None if the server cannot do that.

        A team's file keeps the command, since other hosts read it too.
        """
        server = self.open(self.servers_path)
        if self.project or not serves_hook(server.server()):
            return None
        has = {"=".join(flag) for flag in split_flags(self._merge(server.server_flags()))}
        options: JsonObject = {}
        for flag in map("=".join, split_flags(flags)):
            name = flag_name(flag)
            value = flag.partition("=")[2]
            if name in TOOL_OPTIONS and value.replace(".", "", 1).isdecimal():
                options[TOOL_OPTIONS[name]] = int(value) if value.isdecimal() else float(value)
            elif flag not in has:
                return None
        return options

    def _merge(self, old: Sequence[str], own: Sequence[str] = ()) -> list[str]:
        """An entry's flags, with the service's typed ones and its `own` in place of those of their kind."""
        replaced = {"--for", *map(flag_name, own)}
        if self.service_flags:
            replaced.update(self.service_names)
        kept = [word for flag in split_flags(old) if flag_name(flag[0]) not in replaced for word in flag]
        flags = [f"--for={self.host.name}", *kept, *self.service_flags, *own]
        return [_for_team(word, self.project) for word in flags] if self.project else flags


def _for_team(word: str, project: Path) -> str:
    """A flag or its value with no path of this machine."""
    flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    if Path(value).is_absolute() and Path(value).resolve().is_relative_to(project):
        return f"{flag}{equals}{Path(value).resolve().relative_to(project).as_posix()}"
    if Path(value).is_absolute() or ("://" not in value and Path(value.partition(":")[2]).is_absolute()):
        raise InputError(f"{word} works only on this machine, and --project writes the team's files; leave one out")
    return word
