"""Where agent hosts keep their skills."""

import os
from pathlib import Path
from typing import NamedTuple

from skillsearch._util.paths import StrPath

SCOPES = ("project", "user", "plugin")


class Host(NamedTuple):
    project: str  # relative to the project
    user: str  # relative to the home folder


HOSTS = {  # on a name clash, the earlier host's folder wins
    "claude-code": Host(".claude/skills", ".claude/skills"),
    "goose": Host(".agents/skills", ".agents/skills"),
    "codex": Host(".agents/skills", ".codex/skills"),
    "cursor": Host(".agents/skills", ".cursor/skills"),
    "gemini-cli": Host(".agents/skills", ".gemini/skills"),
    "github-copilot": Host(".agents/skills", ".copilot/skills"),
    "opencode": Host(".agents/skills", ".config/opencode/skills"),
    "cline": Host(".cline/skills", ".cline/skills"),
}
PROJECT_FOLDERS = tuple(dict.fromkeys(host.project for host in HOSTS.values()))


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


def claude_config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def user_folder(host: str) -> Path:
    """The folder of the user's own skills for one of `HOSTS`."""
    return claude_config_folder() / "skills" if host == "claude-code" else Path.home() / HOSTS[host].user


def project_folders(cwd: StrPath | None = None) -> list[Path]:
    """Every folder that may hold the project's skills, nearest first."""
    return [level / name for level in project_levels(cwd) for name in PROJECT_FOLDERS]
