"""Our entries in a host's settings: the MCP server, the hooks and single settings. Adds and removes them."""

import re
import sys
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skillsearch.hosts.commands import (
    NAME,
    TOOL_OPTIONS,
    entry_words,
    hook_words,
    is_ours,
    is_remote,
    is_tool_hook,
    read_command,
)
from skillsearch.hosts.prompt_hook import HOOK_TOOL
from skillsearch.hosts.settings_file import SettingsFile
from skillsearch.hosts.setup_record import JsonObject, SetupRecord
from skillsearch.hosts.shell import join_posix, join_powershell
from skillsearch.loading.hosts import Host
from skillsearch.loading.hosts.base import Setting
from skillsearch.loading.hosts.settings import as_table

TOOL_TIMEOUT_S = 5  # a server that is slow to start holds up the first prompt for so long
# A hook with any other field, such as a shell or a line for Windows of the user's own, needs its command.
TOOL_KEEPS = {"type", "command", "args", "timeout", "statusMessage"}

_ANY_HOOK = re.compile(rf"""\b{NAME}(?:\.exe)?["']? hook\b""")


class FoundHook(NamedTuple):
    """A hook that runs skillsearch."""

    fields: JsonObject
    group: JsonObject | None  # that holds it, in a host that has groups
    is_wrapped: bool  # the user has made it part of another command, which is then theirs


@dataclass
class Entries:
    """Edits one settings file for one host, and keeps the record of that file up to date."""

    file: SettingsFile
    record: SetupRecord
    host: Host
    program: Sequence[str]  # what starts skillsearch
    set_aside: list[JsonObject] = field(default_factory=list)  # removed entries that may hold the user's own edits

    def server(self) -> JsonObject:
        """Our server's entry. Empty if there is none."""
        return as_table(self._find(self.host.servers_key, NAME))

    def server_flags(self) -> list[str]:
        """What our server is started with now."""
        words = entry_words(self.server())
        return words[words.index("mcp") + 1 :] if "mcp" in words else []

    def hooks(self, event: str) -> Iterator[FoundHook]:
        for item in _objects(self._find("hooks", event)):
            group = item if self.host.groups_hooks else None
            for hook in [item] if group is None else _objects(item.get("hooks")):
                if is_tool_hook(hook):
                    yield FoundHook(hook, group, is_wrapped=False)
                elif _ANY_HOOK.search(" ".join([*entry_words(hook), str(hook.get("bash"))])):
                    yield FoundHook(hook, group, is_wrapped=not read_command(hook_words(hook), "hook"))

    def hook_flags(self, for_tool: Sequence[str]) -> list[str]:
        """What our prompt hook is started with now. A tool hook has the flags `for_tool`, and those of its input."""
        hook = next((found.fields for found in self.hooks(self.host.prompt_event)), {})
        if is_tool_hook(hook):
            given = as_table(hook.get("input"))
            return [*for_tool, *(f"{flag}={given[key]}" for flag, key in TOOL_OPTIONS.items() if key in given)]
        command = read_command(hook_words(hook), "hook")
        return command.flags if command else []

    def has_wrapped_hook(self) -> bool:
        return any(found.is_wrapped for found in self.hooks(self.host.prompt_event))

    def has(self, setting: Setting) -> bool:
        value = self._find(*setting.keys)
        return isinstance(value, list) and setting.value in value if setting.is_item else value == setting.value

    def added(self) -> list[Setting]:
        """The settings that we added, and that the user has not changed since."""
        return list(filter(self.has, self.record.added))

    def outdated(self) -> list[Setting]:
        """The same, of those that an earlier release added."""
        return list(filter(self.has, self.record.outdated))

    def add_server(self, flags: Sequence[str]) -> None:
        """Add the server, or mend its command. One that the user runs over HTTP is left."""
        servers = self._container({}, self.host.servers_key)
        entry = servers.setdefault(NAME, {})
        if not isinstance(entry, dict) or not isinstance(entry.get("args", []), list):
            raise self.file.refusal(f"{NAME!r} must be an object, and its 'args' must be a list")
        if not is_remote(entry):
            fields = self.host.server_fields([*self.program, "mcp", *flags], entry)
            self._rewrite("server", entry, fields if entry else {**self.host.new_server, **fields})

    def add_hooks(self, flags: Sequence[str], tool_options: JsonObject | None) -> None:
        """Add the hook for each event, or mend it. With `tool_options`, the running server answers where it can."""
        if self.has_wrapped_hook():
            return
        for event in self.host.hook_timeouts:
            items = self._container([], "hooks", event)
            if not all(isinstance(item, dict) and isinstance(item.get("hooks", []), list) for item in items):
                shape = "an object with a list of 'hooks'" if self.host.groups_hooks else "an object"
                raise self.file.refusal(f"each entry of {event!r} must be {shape}")
            found = sorted(self.hooks(event), key=lambda each: is_ours(each.fields))
            if found and found[0].is_wrapped:
                continue
            hook = found[0].fields if found else {}
            self._rewrite(event, hook, self._hook_fields(event, hook, [*self.program, "hook", *flags], tool_options))
            if not found:
                items.append({"hooks": [hook]} if self.host.groups_hooks else hook)
            for spare in found[1:]:
                if event == self.host.prompt_event and is_ours(spare.fields):
                    self.set_aside.append(deepcopy(spare.group or spare.fields))
                    self._remove_hook(event, spare)
        for key, value in self.host.hooks_header.items():
            self.file.content.setdefault(key, value)

    def set_settings(self, wanted: Sequence[Setting]) -> None:
        """Make `wanted` the settings that we have added. One that the user has set is left, and stays theirs."""
        self.take_back_outdated()
        kept = []
        for setting in self.added():
            update = next((each for each in wanted if each.keys == setting.keys and not each.is_item), setting)
            if update not in wanted:
                self._take_back(setting)
                continue
            kept.append(update)
            if not update.is_item:
                self._find(*update.keys[:-1])[update.keys[-1]] = update.value
        for setting in wanted:
            *above, key = setting.keys
            if setting.is_item and not self.has(setting):
                self._container([], *setting.keys).append(setting.value)
                kept.append(setting)
            elif not setting.is_item and key not in as_table(self._find(*above)):
                self._container({}, *above)[key] = setting.value
                kept.append(setting)
        self.record.added = kept

    def take_back_outdated(self) -> None:
        for setting in self.record.outdated:
            self._take_back(setting)
        self.record.outdated = []

    def remove(self) -> None:
        """Remove all that `setup` added, and put back what it replaced."""
        self.set_settings([])
        entry = self.server()
        if is_ours(entry) and not self._restore("server", entry):
            del self.file.content[self.host.servers_key][NAME]
            self._drop_if_empty(self.host.servers_key)
        for event in list(as_table(self._find("hooks"))):
            for found in list(self.hooks(event)):
                if not found.is_wrapped and is_ours(found.fields) and not self._restore(event, found.fields):
                    self._remove_hook(event, found)
        if self.file.changed and self.file.content == self.host.hooks_header:
            self.file.content = self.record.empty.get("", {})

    def _remove_hook(self, event: str, found: FoundHook) -> None:
        items = self.file.content["hooks"][event]
        if found.group is None:
            _discard(items, found.fields)
        elif len(found.group["hooks"]) > 1:
            _discard(found.group["hooks"], found.fields)
        else:
            _discard(items, found.group)
            if len(found.group) > 1:
                self.set_aside.append(found.group)
        self._drop_if_empty("hooks", event)

    def _hook_fields(self, event: str, hook: JsonObject, words: list[str], options: JsonObject | None) -> JsonObject:
        """What makes `hook` a tool hook with these `options`, or else a command that runs `words`."""
        host = self.host
        was_tool = is_tool_hook(hook)
        fields = self._command_fields(words, hook)
        timeout = host.hook_timeouts[event]
        can_change = was_tool or hook.keys() <= TOOL_KEEPS | fields.keys()
        if options is not None and event in host.tool_events and can_change:
            given = {name: f"${{{name}}}" for name in host.tool_events[event]} | as_table(hook.get("input")) | options
            fields = dict.fromkeys(fields) | {"type": "mcp_tool", "server": NAME, "tool": HOOK_TOOL, "input": given}
            if not was_tool and hook.get("timeout", timeout) == timeout:
                fields["timeout"] = TOOL_TIMEOUT_S
        elif was_tool or not hook:
            fields = {"type": "command"} | fields | dict.fromkeys(["server", "tool", "input"])
            if hook.get(host.timeout_key, TOOL_TIMEOUT_S) == TOOL_TIMEOUT_S:
                fields[host.timeout_key] = timeout
        return fields

    def _command_fields(self, words: Sequence[str], hook: JsonObject) -> JsonObject:
        """What makes `hook` run `words`. It is one string, since some hosts that import the hook drop `args`."""
        for_windows = self.host.powershell_key
        fields: JsonObject = {"command": join_posix(words), "args": None}
        line = join_powershell(words)
        generated = (None, join_powershell(hook_words(hook) or ()))  # any other line is the user's
        if for_windows == "command" and sys.platform == "win32":
            fields["command"] = line
        elif for_windows not in ("", "command") and hook.get(for_windows) in generated:
            fields[for_windows] = None if line == fields["command"] else line
        return fields

    def _rewrite(self, kind: str, entry: JsonObject, fields: JsonObject) -> None:
        record = self.record
        before = {key: entry.get(key) for key in fields}
        is_edited = is_ours(entry) and entry != record.written.get(kind)
        if not entry:
            record.replaced.pop(kind, None)
        elif not is_ours(entry):
            record.replaced[kind] = before
        elif kind in record.replaced:  # an earlier run may have set fewer fields
            record.replaced[kind] = before | record.replaced[kind]
        _update(entry, fields)
        if not is_edited:
            record.written[kind] = deepcopy(entry)

    def _restore(self, kind: str, entry: JsonObject) -> bool:
        """Put back the user's own entry, if there was one. Otherwise the caller removes ours."""
        if entry != self.record.written.get(kind):
            self.set_aside.append(deepcopy(entry))
        fields = self.record.replaced.pop(kind, {})
        _update(entry, fields)
        return bool(fields)

    def _take_back(self, setting: Setting) -> None:
        *above, key = setting.keys
        if self.has(setting) and setting.is_item:
            self._find(*setting.keys).remove(setting.value)
            self._drop_if_empty(*setting.keys)
        elif self.has(setting):
            del self._find(*above)[key]
            self._drop_if_empty(*above)

    def _find(self, *keys: str) -> Any:
        value: Any = self.file.content
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _container(self, empty: Any, *keys: str) -> Any:
        """The object or list at `keys`, made if need be."""
        if not keys:
            if self.file.exists and not self.file.changed and self.file.content in ({}, self.host.hooks_header):
                self.record.empty[""] = copy(self.file.content)
            return self.file.content
        *above, key = keys
        parent = self._container({}, *above)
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
            parent[key] = copy(self.record.empty[name])
        else:
            del parent[key]
            self._drop_if_empty(*above)


def _objects(items: object) -> list[JsonObject]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _update(entry: JsonObject, fields: JsonObject) -> None:
    """Set the fields, and remove those that are None."""
    for key, value in fields.items():
        if value is None:
            entry.pop(key, None)
        else:
            entry[key] = value


def _discard(items: list[Any], item: object) -> None:
    """Remove this very item, and not an equal one."""
    items[:] = [each for each in items if each is not item]
