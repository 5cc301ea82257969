"""The table of agent hosts: where each keeps its skills and its settings. A new host is one entry in `HOSTS`."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

SCOPES = ("project", "user", "plugin")
CLAUDE_CODE, CODEX = "claude-code", "codex"
CLAUDE_SKILLS, SHARED_SKILLS, CODEX_SKILLS = ".claude/skills", ".agents/skills", ".codex/skills"
CURSOR_SKILLS = (".cursor/skills", SHARED_SKILLS, CLAUDE_SKILLS, CODEX_SKILLS, ".grok/skills")
OPENCODE_SKILLS = (".opencode/skills", ".opencode/skill", SHARED_SKILLS, CLAUDE_SKILLS)
# The variables that move a folder out of the home folder.
HOME_VARIABLES = {
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
    ".copilot": "COPILOT_HOME",
    ".config": "XDG_CONFIG_HOME",
}


class Host(NamedTuple):
    """A program that runs skills. Each path is relative to the project or to the home folder."""

    project: str  # its folder of project skills, where `export` writes
    user: str  # its folder of the user's skills
    reads_in_project: tuple[str, ...] = ()  # if it reads more than `project`: all the folders, strongest first
    reads_in_home: tuple[str, ...] = ()  # the same for `user`
    user_wins: bool = False  # on a name clash; by the open standard the project wins
    servers_files: tuple[str, ...] = ()  # where `setup` registers the MCP server: for the user, then for a project
    servers_key: str = "mcpServers"
    hooks_file: str | None = None  # None if its prompt hook cannot add context
    hooks_use_powershell: bool = False  # on Windows, where it prefers a hook's `commandWindows`
    server_args: tuple[str, ...] = ()  # what `skillsearch mcp` needs under this host
    strips_environment: bool = False  # a server gets only the variables that its `env_vars` name


HOSTS = {  # where no host is named, the earlier one's folder wins a name clash
    CLAUDE_CODE: Host(
        CLAUDE_SKILLS,
        CLAUDE_SKILLS,
        user_wins=True,
        servers_files=(".claude.json", ".mcp.json"),
        hooks_file=".claude/settings.json",
    ),
    "goose": Host(SHARED_SKILLS, SHARED_SKILLS),
    CODEX: Host(
        SHARED_SKILLS,
        CODEX_SKILLS,
        reads_in_project=(SHARED_SKILLS, CODEX_SKILLS),
        reads_in_home=(CODEX_SKILLS, SHARED_SKILLS),
        servers_files=(".codex/config.toml", ".codex/config.toml"),
        servers_key="mcp_servers",
        hooks_file=".codex/hooks.json",
        hooks_use_powershell=True,
        strips_environment=True,
    ),
    "cursor": Host(
        SHARED_SKILLS,
        ".cursor/skills",
        reads_in_project=CURSOR_SKILLS,
        reads_in_home=CURSOR_SKILLS,
        servers_files=(".cursor/mcp.json", ".cursor/mcp.json"),
        server_args=("--project", "${workspaceFolder}"),  # it does not start a server in the project's folder
    ),
    "gemini-cli": Host(
        SHARED_SKILLS,
        ".gemini/skills",
        reads_in_project=(SHARED_SKILLS, ".gemini/skills"),
        reads_in_home=(SHARED_SKILLS, ".gemini/skills"),
    ),
    "github-copilot": Host(
        SHARED_SKILLS,
        ".copilot/skills",
        reads_in_project=(".github/skills", SHARED_SKILLS, CLAUDE_SKILLS),
        reads_in_home=(".copilot/skills", SHARED_SKILLS, CLAUDE_SKILLS),
    ),
    "opencode": Host(
        SHARED_SKILLS,
        ".config/opencode/skills",
        reads_in_project=OPENCODE_SKILLS,
        reads_in_home=(".config/opencode/skills", ".config/opencode/skill", *OPENCODE_SKILLS),
    ),
    "cline": Host(".cline/skills", ".cline/skills", user_wins=True),
}


def _folders_of(hosts: Collection[Host]) -> tuple[list[str], list[str]]:
    """What several hosts read in a project and in the home folder. The folders that `export` writes come first."""
    project = [host.project for host in hosts]
    user = [host.user for host in hosts]
    for host in hosts:
        project += host.reads_in_project
        user += host.reads_in_home
    return list(dict.fromkeys(project)), list(dict.fromkeys(user))


PROJECT_FOLDERS, USER_FOLDERS = _folders_of(HOSTS.values())


def in_home(relative: str) -> Path:
    """A host's path in the home folder, or where one of `HOME_VARIABLES` has moved it."""
    folder, _, rest = (".claude/.claude.json" if relative == ".claude.json" else relative).partition("/")
    moved = folder in HOME_VARIABLES and os.environ.get(HOME_VARIABLES[folder])
    return Path(moved, rest).expanduser().absolute() if moved else Path.home() / relative


def skill_folders(host: str | None, scopes: list[str], levels: list[Path]) -> dict[Path, str]:
    """The folders that `host` reads (None: any host), each with its scope. The earlier one wins a name clash."""
    project: Sequence[str] = PROJECT_FOLDERS
    user: Sequence[str] = USER_FOLDERS
    if host:
        project = HOSTS[host].reads_in_project or [HOSTS[host].project]
        user = HOSTS[host].reads_in_home or [HOSTS[host].user]
    by_scope = {"project": [level / name for level in levels for name in project], "user": list(map(in_home, user))}
    folders: dict[Path, str] = {}
    for scope in ("user", "project") if host and HOSTS[host].user_wins else ("project", "user"):
        for folder in by_scope[scope] if scope in scopes else ():
            folders.setdefault(folder, scope)
    return folders
