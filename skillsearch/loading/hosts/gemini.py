"""Gemini CLI."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from skillsearch._util.paths import project_root
from skillsearch.loading.hosts.base import SEARCH_TOOL, SERVER, SHARED_SKILLS, Host, Setting, Switch, TranscriptRow
from skillsearch.loading.hosts.settings import OFF, HostSettings, as_list, as_table, in_home

SEARCH_NAME = f"mcp_{SERVER}_{SEARCH_TOOL}"  # as the model calls it
# The low priority lets the user's own rules come first.
SEARCH_POLICY = {"mcpName": SERVER, "toolName": SEARCH_TOOL, "decision": "allow", "priority": 1}


class Gemini(Host):
    name = "gemini-cli"
    user = ".gemini/skills"
    reads_in_project = (SHARED_SKILLS, ".gemini/skills")
    reads_in_home = reads_in_project

    servers_file = ".gemini/settings.json"
    new_server: Mapping[str, Any] = {}
    asks_to_search = True
    search_rule = Setting(("rule",), SEARCH_POLICY, is_item=True)
    reads_comments_in = ("settings.json",)
    hooks_file = servers_file
    powershell_key = "command"
    after_restart = "trust the folder: it runs no server or hook in any other"

    prompt_event = "BeforeAgent"
    # In milliseconds. Its `PreCompress` comes before every request, and so says nothing.
    hook_timeouts: Mapping[str, int] = {prompt_event: 30_000, "SessionEnd": 3_000}

    row_marks = (b'"user"', b'"activate_skill"', b"SKILL.md", b"_skill_search")
    own_text = ("<session_context>", "<hook_context>")

    def rules_path(self, project: Path | None) -> Path | None:
        """It ignores a project's policies."""
        return None if project else in_home(".gemini/policies/skillsearch.toml")

    def search_restricted_in(self) -> Path | None:
        policies = HostSettings(sorted(in_home(".gemini/policies").glob("*.toml")))
        for file, rules in policies.values("rule").items():
            if any(_restricts_search(as_table(rule)) for rule in as_list(rules)):
                return file
        settings = self._read_settings()
        for keys in (("tools", "exclude"), (self.servers_key, SERVER, "excludeTools")):
            for file, names in settings.values(*keys).items():
                if _names_search(names):
                    return file
        included = settings.values(self.servers_key, SERVER, "includeTools")
        return next((file for file, names in included.items() if not _names_search(names)), None)

    def switched_off(self) -> list[Switch]:
        settings = self._read_settings()
        enabled = settings.strongest("hooksConfig", "enabled")
        switches = [Switch(file, "hooksConfig.enabled", "hooks") for file in enabled if enabled[file] in OFF]
        for file, commands in settings.values("hooksConfig", "disabled").items():
            if f"{SERVER} hook" in str(commands):
                switches.append(Switch(file, "hooksConfig.disabled", "hooks"))
        for key, is_listed in (("excluded", True), ("allowed", False)):
            for file, names in settings.strongest("mcp", key).items():
                if names and (SERVER in as_list(names)) == is_listed:
                    switches.append(Switch(file, f"mcp.{key}", "server"))
        return switches

    def has_sent(self, event: Mapping[str, Any]) -> bool:
        return event.get("hook_event_name") == self.prompt_event

    def is_running(self) -> bool:
        return bool(os.environ.get("GEMINI_PROJECT_DIR"))

    def read_row(self, row: dict[str, Any]) -> TranscriptRow | None:
        """A row is written again, under the same id, each time that it changes."""
        if row.get("type") == "user" and "content" in row:
            message = TranscriptRow.of_message(row.get("displayContent") or row["content"])
            return message._replace(id=str(row.get("id") or ""), timestamp=str(row.get("timestamp") or ""))
        if row.get("type") != "gemini":
            return None
        calls = [call for call in row.get("toolCalls") or () if call.get("status") == "success"]
        return TranscriptRow(
            invoked=[str(call["args"]["name"]) for call in calls if call["name"] == "activate_skill"],
            read=" ".join(str(call["args"].get("file_path")) for call in calls if call["name"] == "read_file"),
            searches=any(call["name"] == SEARCH_NAME for call in calls),
        )

    def _read_settings(self) -> HostSettings:
        return HostSettings([self.servers_path(project_root()), self.servers_path(None)])


def _restricts_search(rule: dict[str, Any]) -> bool:
    is_for_server = fnmatchcase(SERVER, str(rule.get("mcpName", "*")))
    is_for_tool = _names_search(rule.get("toolName", "*")) and not {"commandPrefix", "commandRegex"} & rule.keys()
    return rule.get("decision") in ("deny", "ask_user") and is_for_server and is_for_tool


def _names_search(patterns: object) -> bool:
    return any(fnmatchcase(name, str(each)) for each in as_list(patterns) for name in (SEARCH_TOOL, SEARCH_NAME))
