"""Codex."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from skillsearch._util.paths import project_levels
from skillsearch.loading.hosts.base import SEARCH_TOOL, SERVER, SHARED_SKILLS, Host, Switch, TranscriptRow
from skillsearch.loading.hosts.settings import OFF, HostSettings, SkillRoot, Switches, as_list, as_table, in_home

MANAGED = Path("/etc/codex")  # where an administrator puts settings and skills
# A server gets only the variables that its `env_vars` name.
SERVER_VARIABLES = [
    *(f"SKILLSEARCH_{name}" for name in ("CACHE_DIR", "STATE_DIR", "EMBEDDER", "STORE", "CHROMA_TOKEN")),
    *("SKILLSEARCH_GIT_TIMEOUT", "SKILLSEARCH_USAGE_LOG", "CODEX_HOME", "CLAUDE_CONFIG_DIR"),
    *("XDG_CACHE_HOME", "XDG_DATA_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_ENDPOINT", "HF_TOKEN"),
    *("OPENAI_API_KEY", "OPENAI_BASE_URL", "SSH_AUTH_SOCK", "SSL_CERT_FILE", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"),
    *("https_proxy", "http_proxy", "no_proxy", "SKILLSEARCH_IDLE"),
]

_EDITOR_CONTEXT = r"(?s)\A# .*?\n## My request(?: for Codex)?:"  # open tabs and attached files
_FETCH = r"""skill_get\W[^{}]{0,20}\{[^{}]{0,200}?\bname["']?\s*:\s*["']([^"']+)"""  # in JSON or in a script


class CodexSettings(HostSettings):
    folder = ".codex"

    @classmethod
    def files(cls, levels: Iterable[Path], with_user: bool) -> list[Path]:
        folders = [level / cls.folder for level in levels]
        if with_user:
            folders += [in_home(cls.folder), MANAGED]
        return [folder / "config.toml" for folder in dict.fromkeys(folders)]

    def switches(self) -> Switches:
        """What `[[skills.config]]` switches off, by name or by path. A later entry replaces an earlier one."""
        names = {}
        paths = {}
        for entry in map(as_table, as_list(self._of_user("skills").get("config"))):  # Codex reads no other file's
            is_off = entry.get("enabled") in OFF
            name = entry.get("name")
            if isinstance(name, str):
                names[name.strip()] = is_off
            path = entry.get("path")
            if isinstance(path, str) and "\0" not in path:
                paths[os.path.realpath(in_home(self.folder) / os.path.expanduser(path))] = is_off
        return Switches(tuple(filter(names.get, sorted(names))), (), tuple(filter(paths.get, sorted(paths))))

    def plugin_roots(self, levels: Sequence[Path], for_any_host: bool) -> Iterator[SkillRoot]:
        """Each plugin counts at its latest install."""
        sections = (self.merged("plugins"), self._of_user("plugins"))  # a repository cannot undo the user's switch
        disabled = {key for section in sections for key in section if as_table(section[key]).get("enabled") in OFF}
        for plugin in sorted(in_home(".codex/plugins/cache").glob("*/*/")):
            versions = list(plugin.glob("[!.]*/"))
            if versions and f"{plugin.name}@{plugin.parent.name}" not in disabled:
                home = max(versions, key=os.path.getmtime)
                declared = self._read(home / ".codex-plugin/plugin.json").get("skills")
                yield from self._roots_in(plugin.name, home, as_list(declared or "skills"))

    def _of_user(self, key: str) -> dict[str, Any]:
        """One section of the user's own file."""
        own = os.path.realpath(in_home(self.folder))
        layers = (layer for file, layer in self._layers.items() if layer and os.path.realpath(file.parent) == own)
        return as_table(next(layers, {}).get(key))


class Codex(Host):
    name = "codex"
    user = ".codex/skills"
    reads_in_project = (SHARED_SKILLS, ".codex/skills")
    reads_in_home = (".codex/skills", SHARED_SKILLS)
    settings = CodexSettings

    servers_file = ".codex/config.toml"
    servers_key = "mcp_servers"
    new_server: Mapping[str, Any] = {}
    untrimmed = "already lists little more than the skills' names, so its listing stays on"
    hooks_file = ".codex/hooks.json"
    powershell_key = "commandWindows"
    # A hook that names a field which the event lacks fails.
    tool_events: Mapping[str, Sequence[str]] = {
        Host.prompt_event: ("hook_event_name", "prompt", "session_id", "transcript_path", "cwd")
    }
    after_restart = "approve the hooks in /hooks"

    row_marks = (b'"user"', b'"user_message"', b"SKILL.md", b'"compacted"', b"skill_search")
    own_text = ("<skill>", "<user_instructions>", "# AGENTS.md instructions", "<image>", "<image name=", "</image>")
    invocation = r"\A<skill>\s*<name>([^<\n]+)</name>"
    session_files = (
        ".codex/sessions/**/*.jsonl",
        ".codex/sessions/**/*.jsonl.zst",
        ".codex/archived_sessions/**/*.jsonl",
        ".codex/archived_sessions/**/*.jsonl.zst",
    )
    session_marks = (b'"session_meta"', b'"task_complete"', b'"turn_aborted"', b"skill_get")

    def roots(self, scopes: Collection[str], levels: Sequence[Path]) -> list[SkillRoot]:
        folders = self.folders(scopes, levels)
        if "user" in scopes:
            folders[MANAGED / "skills"] = "user"
        return [SkillRoot(str(folder), scope) for folder, scope in folders.items()]

    def server_fields(self, words: Sequence[str], entry: Mapping[str, Any]) -> dict[str, Any]:
        named = as_list(entry.get("env_vars"))
        variables = named + [name for name in SERVER_VARIABLES if name not in named]
        return super().server_fields(words, entry) | {"env_vars": variables}

    def search_restricted_in(self) -> Path | None:
        """It runs a read-only tool without asking, unless the server's entry says otherwise."""
        for file, entry in _read_settings().values(self.servers_key, SERVER).items():
            fields = as_table(entry)
            own = as_table(as_table(fields.get("tools")).get(SEARCH_TOOL))
            mode = own.get("approval_mode", fields.get("default_tools_approval_mode"))
            is_listed = SEARCH_TOOL in as_list(fields.get("enabled_tools", SEARCH_TOOL))
            if mode == "prompt" or not is_listed or SEARCH_TOOL in as_list(fields.get("disabled_tools")):
                return file
        return None

    def switched_off(self) -> list[Switch]:
        settings = _read_settings()
        parts = {(self.servers_key, SERVER, "enabled"): "server", ("features", "hooks"): "hooks"}
        return [
            Switch(file, ".".join(keys), part)
            for keys, part in parts.items()
            for file, value in settings.strongest(*keys).items()
            if value in OFF
        ]

    def has_sent(self, event: Mapping[str, Any]) -> bool:
        transcript = event.get("transcript_path")
        return "turn_id" in event or (isinstance(transcript, str) and Path(transcript).name.startswith("rollout-"))

    def read_row(self, row: dict[str, Any]) -> TranscriptRow | None:
        if row.get("type") == "compacted":
            return TranscriptRow(compacts=True)
        if row.get("type") not in ("session_meta", "response_item", "event_msg"):
            return None
        item = row["payload"]
        if row["type"] == "session_meta":
            origin = str(item.get("forked_from_id") or item.get("id") or "")
            is_child = "subagent" in as_table(item.get("source"))
            return TranscriptRow(cwd=str(item.get("cwd") or ""), origin=origin, is_child=is_child)
        if item.get("type") in ("task_complete", "turn_aborted"):
            return TranscriptRow(ends_turn=True)
        if item.get("type") in ("function_call", "custom_tool_call"):  # it reads a skill with a shell command
            call = str(item.get("arguments") or item.get("input"))
            if "*** Begin Patch" in call:
                return None
            named = f"{item.get('name')} {call}"
            return TranscriptRow(read=call, searches="skill_search" in named, fetched=re.findall(_FETCH, named))
        is_echo = item.get("type") == "user_message"
        if not is_echo and item.get("role") != "user":
            return None
        message = TranscriptRow.of_message(item["message"] if is_echo else item["content"])
        kinds = as_table(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds")
        return TranscriptRow(
            [re.sub(_EDITOR_CONTEXT, "", text).strip() for text in message.texts],
            is_generated=bool(kinds) and not any(kind.startswith("user.") for kind in as_list(kinds)),
            id=str(item.get("id") or ""),
            is_echo=is_echo,
            timestamp=str(row.get("timestamp") or ""),
        )


def _read_settings() -> CodexSettings:
    return CodexSettings(CodexSettings.files(project_levels(), with_user=True))
