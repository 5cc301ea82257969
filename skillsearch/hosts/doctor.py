"""Checks our entries in one host's files, and that what they start answers. It changes nothing."""

import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from skillsearch._util.paths import project_root
from skillsearch.errors import InputError, StateError
from skillsearch.hosts.commands import (
    MODULE,
    NAME,
    TOOL_OPTIONS,
    Command,
    entry_words,
    flag_name,
    hook_words,
    is_ours,
    is_remote,
    is_tool_hook,
    read_command,
    serves_hook,
    split_flags,
)
from skillsearch.hosts.entries import Entries, FoundHook
from skillsearch.hosts.probe import ProbeError, probe_hook, probe_server
from skillsearch.hosts.settings_file import BY_HAND
from skillsearch.hosts.setup import Setup
from skillsearch.hosts.setup_record import JsonObject
from skillsearch.loading.hosts import Host
from skillsearch.loading.hosts.base import SEARCH_TOOL
from skillsearch.loading.hosts.settings import as_table

# What an entry may have besides the service's flags. Any other is not run, since it might open a port.
OWN_FLAGS = {"mcp": ("--project", "--code-skills", "--allow-install"), "hook": tuple(TOOL_OPTIONS)}


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "fault", "unchecked"]
    detail: str
    fix: str | None = None  # of a fault


class Scope:
    """The user's files of a host, or this project's, as far as they can be read."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.command = f"skillsearch setup {setup.host.name}{' --project' if setup.project else ''}"
        self.files: dict[Path | None, Entries] = {}
        self.unreadable: dict[Path, str] = {}
        for path in setup.paths:
            try:
                self.files[path] = setup.open(path)
            except (InputError, StateError, OSError) as error:
                self.unreadable[path] = str(error).removesuffix(f". {BY_HAND}")

    @property
    def server(self) -> JsonObject:
        entries = self.files.get(self.setup.servers_path)
        return entries.server() if entries else {}

    def hooks(self, event: str | None = None) -> list[FoundHook]:
        """Those of an event, or else of the prompt."""
        entries = self.files.get(self.setup.hooks_path)
        return list(entries.hooks(event or self.setup.host.prompt_event)) if entries else []

    @property
    def is_connected(self) -> bool:
        is_left = any(entries.outdated() for entries in self.files.values())
        return bool(self.server or self.hooks() or is_left or any(map(_mentions_us, self.unreadable)))


class Doctor:
    """`service_names` are the flags that choose the skills and the model. Their values are for the caller to check."""

    def __init__(self, host: Host, service_names: Collection[str]) -> None:
        self._host = host
        self._service_names = service_names
        project = project_root()
        places = [None] if project == Path.home().resolve() else [None, project]
        self._scopes = [Scope(Setup(host, place, service_names)) for place in places]
        self._connected = [scope for scope in self._scopes if scope.is_connected]

    def findings(self) -> list[Finding]:
        """Empty if the host is not connected."""
        if not self._connected:
            return []
        findings = [*self._check_files(), *self._check_parts(), *self._check_settings()]
        for scope in self._connected:
            findings += self._check_server(scope)
            findings += self._check_hooks(scope)
        if self._host.after_restart:
            findings.append(Finding("host", "unchecked", f"in {self._host.name}, {self._host.after_restart}"))
        return list(dict.fromkeys(findings))

    def entry_flags(self) -> Iterator[list[str]]:
        """The flags of each entry that starts skillsearch."""
        for scope in self._connected:
            if "mcp" in entry_words(scope.server):
                yield scope.files[scope.setup.servers_path].server_flags()
            for found in scope.hooks():
                command = read_command(hook_words(found.fields), "hook")
                if command:
                    yield [f"--for={self._host.name}", *command.flags]

    def _check_files(self) -> Iterator[Finding]:
        for scope in self._scopes:
            for reason in scope.unreadable.values():
                yield Finding("files", "fault", reason, f"mend that file, then run: {self._connected[0].command}")
            for path, entries in scope.files.items():
                if entries.outdated():
                    yield Finding(
                        "files", "fault", f"{path} has an earlier release's trim of the listing", scope.command
                    )

    def _check_parts(self) -> Iterator[Finding]:
        """The user's files and the project's add up. One that cannot be read may hold anything."""
        host = self._host
        fix = self._connected[0].command
        if any(scope.unreadable for scope in self._scopes):
            return
        if not any(scope.server for scope in self._scopes):
            yield Finding("server", "fault", f"{self._connected[0].setup.servers_path} lacks the server", fix)
        if host.hooks_file and not any(scope.hooks() for scope in self._scopes):
            yield Finding("hook", "fault", f"{self._connected[0].setup.hooks_path} lacks the prompt hook", fix)
        restricted_in = self._scopes[0].setup.restricted_in
        files = [entries for scope in self._scopes for entries in scope.files.values()]
        if restricted_in:
            fix = f"remove that rule, then run: {fix}"
            yield Finding("search", "fault", f"a rule in {restricted_in} restricts {SEARCH_TOOL}", fix)
        elif not host.asks_to_search or any(host.search_rule and entries.has(host.search_rule) for entries in files):
            yield Finding("search", "ok", f"the model may call {SEARCH_TOOL} without asking")
        elif host.search_rule:
            scope = next(scope for scope in self._connected + self._scopes if scope.setup.rules_path)
            yield Finding("search", "fault", f"no rule allows {SEARCH_TOOL}", scope.command)
        else:
            yield Finding("search", "unchecked", f"{host.name} asks before {SEARCH_TOOL}, until you allow it there")

    def _check_settings(self) -> Iterator[Finding]:
        for switch in self._host.switched_off():
            detail = f"{switch.name} in {switch.file} switches off our {switch.part}"
            yield Finding("files", "fault", detail, "remove that setting, or our name from it")
        if self._host.hooks_file and os.environ.get("SKILLSEARCH_IDLE") == "1":
            yield Finding("hook", "fault", "SKILLSEARCH_IDLE=1 makes the hook do nothing", "unset that variable")

    def _check_server(self, scope: Scope, hook: JsonObject | None = None) -> Iterator[Finding]:
        """With a tool `hook`, that is what the server has to answer."""
        server = scope.server
        label = f"the hook in {scope.setup.hooks_path}" if hook else f"the server in {scope.setup.servers_path}"
        check = "hook" if hook else "server"
        if is_remote(server):
            yield Finding(check, "unchecked", f"{label} runs over HTTP")
        elif server:
            # A project's variables could make the program run the project's code.
            variables = {} if scope.setup.project else as_table(server.get("env") or server.get("environment"))
            probe = partial(
                probe_server,
                variables={name: os.path.expandvars(str(value)) for name, value in variables.items()},
                event_name=self._host.prompt_event,
                hook_input=as_table(hook.get("input")) if hook else None,
            )
            yield self._try(scope, check, label, entry_words(server), "mcp", probe)

    def _check_hooks(self, scope: Scope) -> Iterator[Finding]:
        path = scope.setup.hooks_path
        label = f"the hook in {path}"
        hooks = scope.hooks()
        if len(hooks) > 1:
            yield Finding("hook", "fault", f"{path} has the prompt hook twice", "remove one of them")
        for found in hooks:
            if is_tool_hook(found.fields):
                yield from self._check_tool_hook(scope, found.fields)
            else:
                probe = partial(probe_hook, event_name=self._host.prompt_event)
                yield self._try(scope, "hook", label, hook_words(found.fields), "hook", probe)
        if not any(is_ours(found.fields) and not found.is_wrapped for found in hooks):
            return
        header = self._host.hooks_header
        for key in header.keys() - scope.files[path].file.content.keys():
            yield Finding("hook", "fault", f"{path} lacks {key!r}", scope.command)
        for event in self._host.hook_timeouts:
            commands = [read_command(hook_words(found.fields), "hook") for found in scope.hooks(event)]
            if not commands:
                yield Finding("hook", "fault", f"{path} lacks the hook for {event}", scope.command)
            for command in filter(None, commands):
                if not shutil.which(command.program[0]):
                    yield self._missing(scope, "hook", label, command)

    def _check_tool_hook(self, scope: Scope, hook: JsonObject) -> Iterator[Finding]:
        label = f"the hook in {scope.setup.hooks_path}"
        team = self._scopes[-1]
        if scope.setup.project:
            yield Finding("hook", "fault", f"{label} is a tool hook, which breaks other hosts' hooks", scope.command)
        elif not scope.server or not serves_hook(scope.server):
            yield Finding("hook", "fault", f"{label} calls a server that is missing, off or on HTTP", scope.command)
        elif not serves_hook(team.server) and not team.hooks():
            detail = f"{label} cannot call the server that {team.setup.servers_path} puts in its place"
            yield Finding("hook", "fault", detail, team.command)
        else:
            yield from self._check_server(scope, hook)

    def _try(
        self, scope: Scope, check: str, label: str, words: Sequence[str] | None, name: str, probe: Callable[..., None]
    ) -> Finding:
        """Run `probe` on our command of that `name`, if `words` are plainly it."""
        command = read_command(words, name)
        is_trusted = not scope.setup.project or (command and command.program in ([NAME], [sys.executable, *MODULE]))
        if not command or not is_trusted:
            return Finding(check, "unchecked", f"{label} is not plainly skillsearch's own command, so it was not run")
        program = shutil.which(os.path.expandvars(command.program[0]))
        if not program:
            return self._missing(scope, check, label, command)
        if not Path(program).is_absolute():
            return Finding(check, "unchecked", f"{label} starts a program in this folder, so it was not run")
        flags = []
        for flag in split_flags(command.flags):
            if flag_name(flag[0]) not in (*self._service_names, *OWN_FLAGS[name]):
                return Finding(check, "fault", f"{label} has the flag {flag[0]}", "remove it, or spell it in full")
            if flag_name(flag[0]) in ("--for", *OWN_FLAGS[name]):
                flags += flag
        try:
            probe([program, *command.program[1:], name, *flags])
        except ProbeError as error:
            fix = f"install this version of skillsearch, with the mcp extra, for {program}"
            if not scope.setup.project:
                fix = f"{scope.command}; or {fix}"
            return Finding(check, "fault", f"{label} does not answer: {error}", fix)
        return Finding(check, "ok", f"{label} answers")

    def _missing(self, scope: Scope, check: str, label: str, command: Command) -> Finding:
        program = command.program[0]
        fix = 'in your clone of skillsearch, run: pipx install ".[mcp]"' if program == NAME else scope.command
        return Finding(check, "fault", f"{label} starts {program}, which is not there", fix)


def _mentions_us(path: Path) -> bool:
    try:
        return path.is_file() and NAME.encode() in path.read_bytes().replace(b"\0", b"")  # UTF-16 has the zeros
    except OSError:
        return False
