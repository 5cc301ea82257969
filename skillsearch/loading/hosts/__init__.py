"""The table of hosts. One that is only folders is a row here; any other has a module, with a subclass of `Host`."""

from skillsearch.loading.hosts.base import SCOPES, Host
from skillsearch.loading.hosts.claude_code import ClaudeCode
from skillsearch.loading.hosts.codex import Codex
from skillsearch.loading.hosts.copilot import Copilot
from skillsearch.loading.hosts.cursor import Cursor
from skillsearch.loading.hosts.gemini import Gemini
from skillsearch.loading.hosts.opencode import OpenCode
from skillsearch.loading.hosts.settings import in_home

__all__ = ["ANY_HOST", "DEFAULT_HOST", "HOSTS", "PROJECT_FOLDERS", "SCOPES", "Host", "in_home"]

_TABLE = (  # where no host is named, the earlier one's folder wins a name clash
    ClaudeCode(),
    Host(name="goose"),
    Codex(),
    Cursor(),
    Gemini(),
    Copilot(),
    OpenCode(),
    Host(name="cline", project=".cline/skills", user=".cline/skills", user_wins=True),
)
HOSTS: dict[str, Host] = {host.name: host for host in _TABLE}

# Skills are installed in its folder, so every host is served that folder, under this one's settings.
DEFAULT_HOST = ClaudeCode.name

# The folders that `export` writes come first.
_IN_PROJECT = [host.project for host in _TABLE] + [folder for host in _TABLE for folder in host.reads_in_project]
_IN_HOME = [host.user for host in _TABLE] + [folder for host in _TABLE for folder in host.reads_in_home]
PROJECT_FOLDERS = tuple(dict.fromkeys(_IN_PROJECT))
ANY_HOST = Host(name="", reads_in_project=PROJECT_FOLDERS, reads_in_home=tuple(dict.fromkeys(_IN_HOME)))
"""The view where no host is named."""
