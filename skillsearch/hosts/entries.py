"""Our entries in a host's settings: the MCP server, the hooks and the trim of the listing. Adds and removes them."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillsearch.hosts.settings_file import SettingsFile
from skillsearch.hosts.shell import join_posix, join_powershell, split_posix
from skillsearch.loading.hosts import Host
from skillsearch.loading.hosts.base import AddedSettings

NAME = "skillsearch"
# -P: a folder named skillsearch in the user's project must not be imported in our place.
MODULE = ["-P", "-m", NAME]

_ANY_HOOK = re.compile(rf"""\b{NAME}(?:\.exe)?["']? hook\b""")

JsonObject = dict[str, Any]


@dataclass
class SetupRecord:
    """What `setup` did to one file, where the file itself does not show it."""

    # What was there but empty, by its keys joined with "/"; "" is the file. Anything else that undoing empties goes.
    empty: dict[str, Any] = field(default_factory=dict)
    replaced: dict[str, JsonObject] = field(default_factory=dict)  # the user's own server or hook: each field as it was
    listing: AddedSettings = field(default_factory=dict)


@dataclass
class Entries:
    """Edits one settings file for one host, and keeps the record of that file up to date."""

    file: SettingsFile
    record: SetupRecord
    host: Host
    program: Sequence[str]  # what starts skillsearch

    def server_flags(self) -> list[str]:
        """What our server is started with now."""
        words = self._find(self.host.servers_key, NAME, "args")
        if not isinstance(words, list) or "mcp" not in words:
            return []
        return list(map(str, words[words.index("mcp") + 1 :]))

    def hook_flags(self) -> list[str]:
        """What our prompt hook is started with now."""
        return next((_hook_flags(hook) or [] for _, hook in self._hooks(self.host.prompt_event)), [])

    def has_wrapped_hook(self) -> bool:
        """Whether the user has made our prompt hook part of another command, which is then theirs."""
        return any(_hook_flags(hook) is None for _, hook in self._hooks(self.host.prompt_event))

    def listing(self) -> AddedSettings:
        """The settings that we added for the listing, and that the user has not changed since."""
        return {
            section: {key: value for key, value in added.items() if self._find(*section.split(), key) == value}
            for section, added in self.record.listing.items()
        }

    def add_server(self, flags: Sequence[str]) -> None:
        """Add the server, or mend its command. One that the user runs over HTTP is left."""
        servers = self._container({}, self.host.servers_key)
        entry = servers.setdefault(NAME, {})
        if not isinstance(entry, dict) or not isinstance(entry.get("args", []), list):
            raise self.file.refusal(f"{NAME!r} must be an object, and its 'args' must be a list")
        if "url" not in entry:
            fields: JsonObject = {"command": self.program[0], "args": [*self.program[1:], "mcp", *flags]}
            if not entry and self.file.path.suffix == ".json":
                fields = {"type": "stdio"} | fields
            self._rewrite("server", entry, fields | self.host.server_fields(entry))

    def add_hooks(self, flags: Sequence[str]) -> None:
        """Add the hook for each event, or mend its command. If the user has wrapped it in a command, it is left."""
        if self.has_wrapped_hook():
            return
        words = [*self.program, "hook", *flags]
        for event, timeout in self.host.hook_timeouts.items():
            groups = self._container([], "hooks", event)
            if not all(isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups):
                raise self.file.refusal(f"each entry of {event!r} must be an object with a list of 'hooks'")
            hook = next((hook for _, hook in self._hooks(event)), None)
            if hook is None:
                hook = {"type": "command"}
                _update(hook, self._command_fields(words, hook) | {"timeout": timeout})
                groups.append({"hooks": [hook]})
            elif _hook_flags(hook) is not None:
                self._rewrite(event, hook, self._command_fields(words, hook))

    def set_listing(self, settings: AddedSettings) -> None:
        """Make `settings` the ones that we have added for the listing."""
        ours = self.listing()
        for section, added in ours.items():
            for key in added.keys() - settings.get(section, {}).keys():
                del self._find(*section.split())[key]
                self._drop_if_empty(*section.split())
        self.record.listing = {}
        for section, wanted in settings.items():
            for key, value in wanted.items():
                table = self._container({}, section) if section else self.file.content
                if key not in table or key in ours.get(section, {}):
                    table[key] = value
                    self.record.listing.setdefault(section, {})[key] = value

    def remove(self) -> None:
        """Remove all that `setup` added, and put back what it replaced."""
        self.set_listing({})
        entry = self._find(self.host.servers_key, NAME)
        if isinstance(entry, dict) and _is_ours(entry) and not self._restore("server", entry):
            del self.file.content[self.host.servers_key][NAME]
            self._drop_if_empty(self.host.servers_key)
        for event in self.host.hook_timeouts:
            for group, hook in list(self._hooks(event)):
                if _hook_flags(hook) is not None and _is_ours(hook) and not self._restore(event, hook):
                    group["hooks"].remove(hook)
                    if not group["hooks"]:
                        self.file.content["hooks"][event].remove(group)
                    self._drop_if_empty("hooks", event)

    def _hooks(self, event: str) -> Iterator[tuple[JsonObject, JsonObject]]:
        """Each hook that runs `skillsearch hook`, after its group."""
        groups = self._find("hooks", event)
        if not isinstance(groups, list):
            return
        for group in groups:
            if isinstance(group, dict) and isinstance(group.get("hooks"), list):
                for hook in group["hooks"]:
                    if isinstance(hook, dict) and _ANY_HOOK.search(_command_line(hook)):
                        yield group, hook

    def _command_fields(self, words: Sequence[str], hook: JsonObject) -> JsonObject:
        """What makes `hook` run `words`. It is one string, since some hosts that import the hook drop `args`."""
        fields: JsonObject = {"command": join_posix(words), "args": None}
        generated = (None, join_powershell(_words(hook) or ()))  # any other line is the user's
        if self.host.hooks_use_powershell and hook.get("commandWindows") in generated:
            line = join_powershell(words)
            fields["commandWindows"] = None if line == fields["command"] else line
        return fields

    def _rewrite(self, kind: str, entry: JsonObject, fields: JsonObject) -> None:
        before = {key: entry.get(key) for key in fields}
        if entry and not _is_ours(entry):
            self.record.replaced[kind] = before
        elif entry and kind in self.record.replaced:  # an earlier run may have set fewer fields
            self.record.replaced[kind] = before | self.record.replaced[kind]
        _update(entry, fields)

    def _restore(self, kind: str, entry: JsonObject) -> bool:
        fields = self.record.replaced.pop(kind, {})
        _update(entry, fields)
        return bool(fields)

    def _find(self, *keys: str) -> Any:
        value: Any = self.file.content
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _container(self, empty: Any, *keys: str) -> Any:
        """The object or list at `keys`, made if need be."""
        *above, key = keys
        if not above and self.file.exists and not self.file.content:
            self.record.empty[""] = {}
        parent = self._container({}, *above) if above else self.file.content
        if key in parent and parent[key] in (None, empty):
            self.record.empty["/".join(keys)] = copy(parent[key])
        if parent.get(key) is None:
            parent[key] = empty
        if not isinstance(parent[key], type(empty)):
            raise self.file.refusal(f"{key!r} must be {'a list' if isinstance(empty, list) else 'an object'}")
        return parent[key]

    def _drop_if_empty(self, *keys: str) -> None:
        if not keys or self._find(*keys):
            return
        *above, key = keys
        parent = self._find(*above)
        name = "/".join(keys)
        if name in self.record.empty:
            parent[key] = self.record.empty[name]
        else:
            del parent[key]
            self._drop_if_empty(*above)


def _update(entry: JsonObject, fields: JsonObject) -> None:
    """Set the fields, and remove those that are None."""
    for key, value in fields.items():
        if value is None:
            entry.pop(key, None)
        else:
            entry[key] = value


def _words(hook: JsonObject) -> list[str] | None:
    """The program that a hook starts and its arguments, or None if the command does anything besides."""
    if isinstance(hook.get("args"), list):
        return list(map(str, [hook.get("command"), *hook["args"]]))
    return split_posix(str(hook.get("command", "")))


def _command_line(entry: JsonObject) -> str:
    args = entry.get("args")
    return " ".join(map(str, [entry.get("command"), *(args if isinstance(args, list) else ())]))


def _is_ours(entry: JsonObject) -> bool:
    """Whether `setup` wrote it. The manual's entries to add by hand have neither mark."""
    line = _command_line(entry)
    return " ".join(MODULE) in line or "--for=" in line


def _hook_flags(hook: JsonObject) -> list[str] | None:
    """The words after `skillsearch hook`, or None if the command does anything besides."""
    words = _words(hook)
    if not words:
        return None
    programs = [MODULE, MODULE[1:]]
    if Path(words[0]).stem == NAME:
        programs.append([])
    for program in programs:
        start = [*program, "hook"]
        if words[1 : len(start) + 1] == start:
            return words[len(start) + 1 :]
    return None
