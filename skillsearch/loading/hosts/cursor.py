"""Cursor."""

from skillsearch.loading.hosts.base import SHARED_SKILLS, Host


class Cursor(Host):
    name = "cursor"
    user = ".cursor/skills"
    reads_in_project = (".cursor/skills", SHARED_SKILLS, ".claude/skills", ".codex/skills", ".grok/skills")
    reads_in_home = reads_in_project

    servers_file = ".cursor/mcp.json"
    server_args = ("--project", "${workspaceFolder}")  # it does not start a server in the project's folder
