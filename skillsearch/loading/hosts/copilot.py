"""GitHub Copilot CLI. It also runs the hooks in a project's `.claude/settings.json`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skillsearch._util.paths import project_root
from skillsearch.loading.hosts.base import SERVER, SHARED_SKILLS, Host, Switch
from skillsearch.loading.hosts.settings import HostSettings, as_list, in_home


class Copilot(Host):
    name = "github-copilot"
    user = ".copilot/skills"
    reads_in_project = (".github/skills", SHARED_SKILLS, ".claude/skills")
    reads_in_home = (".copilot/skills", SHARED_SKILLS, ".claude/skills")

    servers_file = ".github/mcp.json"  # it reads `.mcp.json` too, but our entry there is Claude Code's
    reads_comments_in = ("mcp-config.json",)
    hooks_file = ".github/hooks/skillsearch.json"
    hooks_header: Mapping[str, Any] = {"version": 1}
    groups_hooks = False
    powershell_key = "powershell"
    timeout_key = "timeoutSec"

    runs_others_hooks = True
    hook_timeouts: Mapping[str, int] = {Host.prompt_event: 30}  # under this name, the event has the usual keys

    def servers_path(self, project: Path | None) -> Path:
        return project / self.servers_file if project else in_home(".copilot/mcp-config.json")

    def hooks_path(self, project: Path | None) -> Path:
        return project / self.hooks_file if project else in_home(".copilot/hooks/skillsearch.json")

    def switched_off(self) -> list[Switch]:
        files = [project_root() / ".github/copilot" / name for name in ("settings.local.json", "settings.json")]
        settings = HostSettings([*files, in_home(".copilot/settings.json"), in_home(".copilot/config.json")])
        switches = settings.strongest("disableAllHooks")
        hooks = [Switch(file, "disableAllHooks", "hooks") for file, is_on in switches.items() if is_on is True]
        lists = settings.values("disabledMcpServers")
        return hooks + [
            Switch(file, "disabledMcpServers", "server") for file in lists if SERVER in as_list(lists[file])
        ]

    def has_sent(self, event: Mapping[str, Any]) -> bool:
        """A host that runs inside it inherits its variable, but names a transcript."""
        return self.is_running() and "timestamp" in event and "transcript_path" not in event

    def is_running(self) -> bool:
        return bool(os.environ.get("COPILOT_CLI"))

    def standard_event(self, event: Mapping[str, Any]) -> Mapping[str, Any]:
        """A hook that is registered as `userPromptSubmitted` or `sessionEnd` gets other keys, and no event's name."""
        name = self.prompt_event if "prompt" in event or "reason" not in event else "SessionEnd"
        return {"hook_event_name": name, "session_id": event.get("sessionId"), **event}

    def hook_output(self, context: str, event: Mapping[str, Any]) -> dict[str, Any]:
        return {"additionalContext": context}
