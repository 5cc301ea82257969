"""Our entries in a host's settings: the MCP server, the hooks and the trim of the listing. Adds and removes them."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillsearch.hosts.listing import Settings
from skillsearch.hosts.prompt_hook import COMPACT_EVENT, END_EVENT, PROMPT_EVENT
from skillsearch.hosts.settings_file import SettingsFile
from skillsearch.hosts.shell import join_posix, join_powershell, split_posix
from skillsearch.loading.hosts import HOSTS

NAME = "skillsearch"
# -P: a folder named skillsearch in the user's project must not be imported in our place.
MODULE = ["-P", "-m", NAME]
HOOK_TIMEOUTS_S = {PROMPT_EVENT: 30, COMPACT_EVENT: 30, END_EVENT: 3}  # Codex warns of a longer last one
SERVER_VARIABLES = [
    *(f"SKILLSEARCH_{name}" for name in ("CACHE_DIR", "STATE_DIR", "EMBEDDER", "STORE", "CHROMA_TOKEN")),
    *("SKILLSEARCH_GIT_TIMEOUT", "SKILLSEARCH_USAGE_LOG", "CODEX_HOME", "CLAUDE_CONFIG_DIR"),
    *("XDG_CACHE_HOME", "XDG_DATA_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_ENDPOINT", "HF_TOKEN"),
    *("OPENAI_API_KEY", "OPENAI_BASE_URL", "SSH_AUTH_SOCK", "SSL_CERT_FILE", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"),
    *("https_proxy", "http_proxy", "no_proxy"),
]

_ANY_HOOK = re.compile(rf"""\b{NAME}(?:\.exe)?["']? hook\b""")

Entry = dict[str, Any]


@dataclass
class Record:
    """What `setup` did to one file, where the file itself does not show it."""

    # What was there but empty, by its keys joined with "/"; "" is the file. Anything else that undoing empties goes.
    empty: dict[str, Any] = field(default_factory=dict)
    replaced: dict[str, Entry] = field(default_factory=dict)  # the user's own server or hook: each field as it was
    listing: Settings = field(default_factory=dict)


class Entries:
    """Edits one settings file for one host, and keeps its `Record` up to date.

    Args:
        file: The file, whose `content` is changed.
        record: What earlier runs did to it.
        host: One of `HOSTS`.
        portable: Start `skillsearch` from the PATH, as a team's file must, and not by this Python's full path.
    """

    def __init__(self, file: SettingsFile, record: Record, host: str, portable: bool) -> None:
        self._file, self._record, self._host = file, record, HOSTS[host]
        self._program = [NAME] if portable else [sys.executable, *MODULE]

    def server_flags(self) -> list[str]:
        """What our server is started with now."""
        entry = self._find(self._host.servers_key, NAME)
        words = entry.get("args") if isinstance(entry, dict) else None
        return list(map(str, words[words.index("mcp") + 1 :])) if isinstance(words, list) and "mcp" in words else []

    def hook_flags(self) -> list[str]:
        """What our prompt hook is started with now."""
        return next((_hook_flags(hook) or [] for _, hook in self._hooks(PROMPT_EVENT)), [])

    def has_wrapped_hook(self) -> bool:
        """Whether the user has made our prompt hook part of another command, which is then theirs."""
        return any(_hook_flags(hook) is None for _, hook in self._hooks(PROMPT_EVENT))

    def listing(self) -> Settings:
        """The settings that we added for the listing, and that the user has not changed since."""
        return {
            section: {key: value for key, value in added.items() if self._find(*section.split(), key) == value}
            for section, added in self._record.listing.items()
        }

    def add_server(self, flags: Sequence[str]) -> None:
        """Add the server, or mend its command. One that the user runs over HTTP is left."""
        servers = self._container({}, self._host.servers_key)
        entry = servers.setdefault(NAME, {})
        if not isinstance(entry, dict) or not isinstance(entry.get("args", []), list):
            raise self._file.refusal(f"{NAME!r} must be an object, and its 'args' must be a list")
        if "url" not in entry:
            fields: Entry = {"command": self._program[0], "args": [*self._program[1:], "mcp", *flags]}
            if not entry and self._file.path.suffix == ".json":
                fields = {"type": "stdio"} | fields
            if self._host.strips_environment:
                named = list(entry.get("env_vars") or ())
                fields["env_vars"] = named + [name for name in SERVER_VARIABLES if name not in named]
            self._rewrite("server", entry, fields)

    def add_hooks(self, flags: Sequence[str]) -> None:
        """Add the hook for each event, or mend its command. If the user has wrapped it in a command, it is left."""
        if self.has_wrapped_hook():
            return
        words = [*self._program, "hook", *flags]
        for event, timeout in HOOK_TIMEOUTS_S.items():
            groups = self._container([], "hooks", event)
            if not all(isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups):
                raise self._file.refusal(f"each entry of {event!r} must be an object with a list of 'hooks'")
            hook = next((hook for _, hook in self._hooks(event)), None)
            if hook is None:
                hook = {"type": "command"}
                _update(hook, self._command_fields(words, hook) | {"timeout": timeout})
                groups.append({"hooks": [hook]})
            elif _hook_flags(hook) is not None:
                self._rewrite(event, hook, self._command_fields(words, hook))

    def set_listing(self, settings: Settings) -> None:
        """Make `settings` the ones that we have added for the listing."""
        ours = self.listing()
        for section, added in ours.items():
            for key in added.keys() - settings.get(section, {}).keys():
                del self._find(*section.split())[key]
                self._drop_if_empty(*section.split())
        self._record.listing = {}
        for section, wanted in settings.items():
            for key, value in wanted.items():
                table = self._container({}, section) if section else self._file.content
                if key not in table or key in ours.get(section, {}):
                    table[key] = self._record.listing.setdefault(section, {})[key] = value

    def remove(self) -> None:
        """Remove all that `setup` added, and put back what it replaced."""
        self.set_listing({})
        entry = self._find(self._host.servers_key, NAME)
        if isinstance(entry, dict) and _is_ours(entry) and not self._restore("server", entry):
            del self._file.content[self._host.servers_key][NAME]
            self._drop_if_empty(self._host.servers_key)
        for event in HOOK_TIMEOUTS_S:
            for group, hook in list(self._hooks(event)):
                if _hook_flags(hook) is not None and _is_ours(hook) and not self._restore(event, hook):
                    group["hooks"].remove(hook)
                    if not group["hooks"]:
                        self._file.content["hooks"][event].remove(group)
                    self._drop_if_empty("hooks", event)

    def _hooks(self, event: str) -> Iterator[tuple[Entry, Entry]]:
        """Each hook that runs `skillsearch hook`, after its group."""
        groups = self._find("hooks", event)
        for group in groups if isinstance(groups, list) else ():
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for hook in hooks if isinstance(hooks, list) else ():
                if isinstance(hook, dict) and _ANY_HOOK.search(_command_line(hook)):
                    yield group, hook

    def _command_fields(self, words: Sequence[str], hook: Entry) -> Entry:
        """What makes `hook` run `words`. It is one string, since some hosts that import the hook drop `args`."""
        fields: Entry = {"command": join_posix(words), "args": None}
        generated = (None, join_powershell(_words(hook) or ()))  # any other line is the user's
        if self._host.hooks_use_powershell and hook.get("commandWindows") in generated:
            line = join_powershell(words)
            fields["commandWindows"] = None if line == fields["command"] else line
        return fields

    def _rewrite(self, kind: str, entry: Entry, fields: Entry) -> None:
        before = {key: entry.get(key) for key in fields}
        if entry and not _is_ours(entry):
            self._record.replaced[kind] = before
        elif entry and kind in self._record.replaced:  # an earlier run may have set fewer fields
            self._record.replaced[kind] = before | self._record.replaced[kind]
        _update(entry, fields)

    def _restore(self, kind: str, entry: Entry) -> bool:
        fields = self._record.replaced.pop(kind, {})
        _update(entry, fields)
        return bool(fields)

    def _find(self, *keys: str) -> Any:
        value: Any = self._file.content
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _container(self, empty: Any, *keys: str) -> Any:
        """The object or list at `keys`, made if need be."""
        if len(keys) == 1 and self._file.exists and not self._file.content:
            self._record.empty[""] = {}
        parent = self._container({}, *keys[:-1]) if keys[1:] else self._file.content
        if parent.get(keys[-1], False) in (None, empty):
            self._record.empty["/".join(keys)] = None if parent[keys[-1]] is None else type(empty)()
        if parent.get(keys[-1]) is None:
            parent[keys[-1]] = empty
        if not isinstance(parent[keys[-1]], type(empty)):
            raise self._file.refusal(f"{keys[-1]!r} must be {'a list' if isinstance(empty, list) else 'an object'}")
        return parent[keys[-1]]

    def _drop_if_empty(self, *keys: str) -> None:
        if keys and not self._find(*keys):
            parent = self._find(*keys[:-1])
            if (name := "/".join(keys)) in self._record.empty:
                parent[keys[-1]] = self._record.empty[name]
            else:
                del parent[keys[-1]]
                self._drop_if_empty(*keys[:-1])


def _update(entry: Entry, fields: Entry) -> None:
    """Set the fields, and remove those that are None."""
    for key, value in fields.items():
        if value is None:
            entry.pop(key, None)
        else:
            entry[key] = value


def _words(hook: Entry) -> list[str] | None:
    """The program that a hook starts and its arguments, or None if the command does anything besides."""
    if isinstance(hook.get("args"), list):
        return list(map(str, [hook.get("command"), *hook["args"]]))
    return split_posix(str(hook.get("command", "")))


def _command_line(entry: Entry) -> str:
    args = entry.get("args")
    return " ".join(map(str, [entry.get("command"), *(args if isinstance(args, list) else ())]))


def _is_ours(entry: Entry) -> bool:
    """Whether `setup` wrote it. The manual's entries to add by hand have neither mark."""
    line = _command_line(entry)
    return " ".join(MODULE) in line or "--for=" in line


def _hook_flags(hook: Entry) -> list[str] | None:
    """The words after `skillsearch hook`, or None if the command does anything besides."""
    words = _words(hook)
    if not words:
        return None
    for program in (MODULE, MODULE[1:], [] if Path(words[0]).stem == NAME else MODULE):
        if words[1 : len(program) + 2] == [*program, "hook"]:
            return words[len(program) + 2 :]
    return None
