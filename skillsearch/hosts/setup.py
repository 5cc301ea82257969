"""Where each host keeps its MCP servers and prompt hooks, and our entries there."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch.hosts.prompt_hook import EVENT
from skillsearch.hosts.settings_file import SettingsFile
from skillsearch.loading.hosts import in_home

NAME = "skillsearch"
HOSTS = ("claude-code", "codex", "cursor")
HOOK_TIMEOUT_S = 30
# -P: a folder named skillsearch in the user's project must not be imported in our place.
MODULE = ("-P", "-m", NAME)

_ANY_HOOK = re.compile(rf"""\b{NAME}(?:\.exe)?["']? hook\b""")
# One program and then the hook, with no variable or wrapper of the user's before it.
_PLAIN_HOOK = re.compile(rf"""(?:(?:'[^']*'|"[^"]*"|[^\s'"=])++ (?:-P )?-m {NAME}|{NAME}) hook((?: .*)?)""")


class Places(NamedTuple):
    servers: Path
    hooks: Path | None


def places(host: str, project: Path | None) -> Places:
    """The project's files, or with None the user's."""
    if host == "cursor":  # its prompt hook can stop a prompt, but not add to one
        return Places((project or Path.home()) / ".cursor" / "mcp.json", None)
    if host == "codex":
        folder = project / ".codex" if project else Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
        return Places(folder / "config.toml", folder / "hooks.json")
    if project:
        return Places(project / ".mcp.json", project / ".claude" / "settings.json")
    folder = in_home(".claude")
    home = folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()
    return Places(home / ".claude.json", folder / "settings.json")


def plan(host: str, project: Path | None, flags: Sequence[str] = (), blank: bool = False) -> list[SettingsFile]:
    """The host's files with our entries in them, not yet saved. Without `flags`, an entry keeps those that it has."""
    where = places(host, project)
    files = [SettingsFile(path, blank) for path in where if path]
    _add_server(files[0], host, flags)
    if where.hooks:
        _add_hook(files[1], flags)
    for file in files:
        if file.changed and not blank:
            file.check()
    return files


def _add_server(file: SettingsFile, host: str, flags: Sequence[str]) -> None:
    servers = _part(file, file.content, "mcp_servers" if host == "codex" else "mcpServers", {})
    entry = _part(file, servers, NAME, {} if host == "codex" else {"type": "stdio"})
    if "url" in entry:  # the user runs the server over HTTP
        return
    before = _part(file, entry, "args", []) if "args" in entry else []
    kept = before[before.index("mcp") + 1 :] if "mcp" in before and not flags else list(flags)
    if host == "cursor" and not any(str(flag).startswith("--project") for flag in kept):
        kept += ["--project", "${workspaceFolder}"]  # it does not start a server in the project's folder
    entry.update(command=sys.executable, args=[*MODULE, "mcp", *kept])


def _add_hook(file: SettingsFile, flags: Sequence[str]) -> None:
    groups = _part(file, _part(file, file.content, "hooks", {}), EVENT, [])
    command = _shell_line([Path(sys.executable).as_posix(), *MODULE, "hook", *flags])
    if not all(isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups):
        raise file.refusal(f"each entry of {EVENT!r} must be an object with a list of 'hooks'")
    for hook in (hook for group in groups for hook in group.get("hooks", []) if isinstance(hook, dict)):
        if _ANY_HOOK.search(" ".join(map(str, [hook.get("command"), *(hook.get("args") or ())]))):
            if plain := _PLAIN_HOOK.fullmatch(str(hook.get("command"))):
                hook["command"] = command if flags else command + plain[1]
            return
    groups.append({"hooks": [{"type": "command", "command": command, "timeout": HOOK_TIMEOUT_S}]})


def _part(file: SettingsFile, table: Any, key: str, empty: dict[str, str] | list[str]) -> Any:
    if table.get(key) is None:
        table[key] = empty
    if not isinstance(table[key], type(empty)):
        raise file.refusal(f"{key!r} must be {'a list' if empty == [] else 'an object'}")
    return table[key]


def _shell_line(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
