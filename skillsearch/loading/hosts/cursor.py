"""Cursor. It also runs the commands among Claude Code's hooks, with events of its own shape."""

import os
import re
from collections.abc import Mapping
from typing import Any

from skillsearch.loading.hosts.base import SHARED_SKILLS, Host
from skillsearch.loading.hosts.settings import as_list


class Cursor(Host):
    name = "cursor"
    user = ".cursor/skills"
    reads_in_project = (".cursor/skills", SHARED_SKILLS, ".claude/skills", ".codex/skills", ".grok/skills")
    reads_in_home = reads_in_project

    servers_file = ".cursor/mcp.json"
    server_args = ("--project", "${workspaceFolder}")  # it does not start a server in the project's folder
    asks_to_search = True
    reads_comments_in = ("hooks.json",)
    hooks_file = ".cursor/hooks.json"
    hooks_header: Mapping[str, Any] = {"version": 1}
    groups_hooks = False
    powershell_key = "command"

    prompt_event = "beforeSubmitPrompt"
    compact_event = "preCompact"
    runs_others_hooks = True
    hook_timeouts: Mapping[str, int] = {prompt_event: 30, compact_event: 30}

    def has_sent(self, event: Mapping[str, Any]) -> bool:
        return "cursor_version" in event or event.get("hook_event_name") == self.prompt_event

    def is_running(self) -> bool:
        return bool(os.environ.get("CURSOR_PROJECT_DIR"))

    def standard_event(self, event: Mapping[str, Any]) -> Mapping[str, Any]:
        """It sends no `cwd`, and runs the user's hooks outside the project."""
        roots = [root for root in as_list(event.get("workspace_roots")) if isinstance(root, str)]
        root = re.sub(r"^/(?=[A-Za-z]:)", "", roots[0]) if roots else None  # on Windows, /c:/work
        name = event.get("hook_event_name")
        return {
            **event,
            "hook_event_name": "SessionEnd" if name == "sessionEnd" else name,
            "session_id": event.get("session_id") or event.get("conversation_id"),
            "cwd": root or event.get("cwd") or os.environ.get("CURSOR_PROJECT_DIR"),
        }

    def hook_output(self, context: str, event: Mapping[str, Any]) -> dict[str, Any]:
        return {"additional_context": context}
