"""The table of agent hosts: where each keeps its skills and its settings. A new host is one entry in `HOSTS`."""

import os
from pathlib import Path
from typing import NamedTuple

from skillsearch._util.paths import StrPath

SCOPES = ("project", "user", "plugin")
CLAUDE_CODE, CODEX = "claude-code", "codex"
CLAUDE_SKILLS, SHARED_SKILLS, CODEX_SKILLS = ".claude/skills", ".agents/skills", ".codex/skills"
# The variables that move a folder out of the home folder.
HOME_VARIABLES = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME"}


class Host(NamedTuple):
    """A program that runs skills. Each path is relative to the project or to the home folder."""

    project: str  # its folder of project skills, where `export` writes
    user: str  # its folder of the user's skills
    also_reads: tuple[str, ...] = ()  # further folders of skills, in both the project and the home folder
    user_wins: bool = False  # on a name clash; by the open standard the project wins
    servers_files: tuple[str, ...] = ()  # where `setup` registers the MCP server: for the user, then for a project
    servers_key: str = "mcpServers"
    hooks_file: str | None = None  # None if its prompt hook cannot add context
    hook_takes_args: bool = False  # it can start a hook without a shell
    server_args: tuple[str, ...] = ()  # what `skillsearch mcp` needs under this host
    strips_environment: bool = False  # a server gets only the variables that its `env_vars` name


HOSTS = {  # where no host is named, the earlier one's folder wins a name clash
    CLAUDE_CODE: Host(
        CLAUDE_SKILLS,
        CLAUDE_SKILLS,
        user_wins=True,
        servers_files=(".claude.json", ".mcp.json"),
        hooks_file=".claude/settings.json",
        hook_takes_args=True,
    ),
    "goose": Host(SHARED_SKILLS, SHARED_SKILLS),
    CODEX: Host(
        SHARED_SKILLS,
        CODEX_SKILLS,
        also_reads=(SHARED_SKILLS, CODEX_SKILLS),
        servers_files=(".codex/config.toml", ".codex/config.toml"),
        servers_key="mcp_servers",
        hooks_file=".codex/hooks.json",
        strips_environment=True,
    ),
    "cursor": Host(
        SHARED_SKILLS,
        ".cursor/skills",
        also_reads=(SHARED_SKILLS, ".cursor/skills", CLAUDE_SKILLS, CODEX_SKILLS),
        servers_files=(".cursor/mcp.json", ".cursor/mcp.json"),
        server_args=("--project", "${workspaceFolder}"),  # it does not start a server in the project's folder
    ),
    "gemini-cli": Host(SHARED_SKILLS, ".gemini/skills", also_reads=(SHARED_SKILLS,)),
    "github-copilot": Host(SHARED_SKILLS, ".copilot/skills", also_reads=(SHARED_SKILLS,)),
    "opencode": Host(SHARED_SKILLS, ".config/opencode/skills", also_reads=(SHARED_SKILLS,)),
    "cline": Host(".cline/skills", ".cline/skills", user_wins=True),
}
PROJECT_FOLDERS = tuple(
    dict.fromkeys(
        [*(host.project for host in HOSTS.values()), *(name for host in HOSTS.values() for name in host.also_reads)]
    )
)


def project_root(cwd: StrPath | None = None) -> Path:
    """The repository that holds `cwd`, or outside one `cwd` itself."""
    return project_levels(cwd)[-1]


def project_levels(cwd: StrPath | None = None) -> list[Path]:
    """`cwd` and each folder above it, up to the project's root."""
    start = Path(os.path.realpath(cwd or os.curdir))
    levels = [start, *start.parents]
    for height, level in enumerate(levels):
        if os.path.lexists(level / ".git"):
            return levels[: height + 1]
    return [start]


def in_home(relative: str) -> Path:
    """A host's path in the home folder, or where `CLAUDE_CONFIG_DIR` or `CODEX_HOME` has moved it."""
    folder, _, rest = (".claude/.claude.json" if relative == ".claude.json" else relative).partition("/")
    moved = folder in HOME_VARIABLES and os.environ.get(HOME_VARIABLES[folder])
    return Path(moved, rest).expanduser().absolute() if moved else Path.home() / relative


def skill_folders(host: str | None, scopes: list[str], levels: list[Path]) -> dict[Path, str]:
    """The folders that `host` reads (None: any host), each with its scope. The earlier one wins a name clash."""
    if host is None:
        project, user = PROJECT_FOLDERS, [each.user for each in HOSTS.values()]
    else:
        project, user = (HOSTS[host].project, *HOSTS[host].also_reads), [HOSTS[host].user, *HOSTS[host].also_reads]
    by_scope = {"project": [level / name for level in levels for name in project], "user": list(map(in_home, user))}
    folders: dict[Path, str] = {}
    for scope in ("user", "project") if host and HOSTS[host].user_wins else ("project", "user"):
        for folder in by_scope[scope] if scope in scopes else ():
            folders.setdefault(folder, scope)
    return folders
