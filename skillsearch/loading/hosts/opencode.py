"""OpenCode. Only a JavaScript plugin can add to its prompts, so it gets the server alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skillsearch._util.paths import project_root
from skillsearch.loading.hosts.base import SERVER, SHARED_SKILLS, Host, Switch
from skillsearch.loading.hosts.settings import OFF, HostSettings, in_home


class OpenCode(Host):
    name = "opencode"
    user = ".config/opencode/skills"
    reads_in_project = (".opencode/skills", ".opencode/skill", SHARED_SKILLS, ".claude/skills")
    reads_in_home = (".config/opencode/skills", ".config/opencode/skill", *reads_in_project)

    servers_file = "opencode.json"
    servers_key = "mcp"
    new_server: Mapping[str, Any] = {"type": "local"}
    reads_comments_in = ("opencode.jsonc", "opencode.json", "config.json")

    def servers_path(self, project: Path | None) -> Path:
        """The file that has our entry, or else the strongest that exists."""
        files = self._files(project)
        with_entry = HostSettings(files).values(self.servers_key, SERVER, "command")
        default = (project or in_home(".config/opencode")) / self.servers_file
        return next(filter(Path.exists, [*with_entry, *files]), default)

    def server_fields(self, words: Sequence[str], entry: Mapping[str, Any]) -> dict[str, Any]:
        return {"command": list(words)}

    def switched_off(self) -> list[Switch]:
        keys = (self.servers_key, SERVER, "enabled")
        values = HostSettings(self._files(project_root()) + self._files(None)).strongest(*keys)
        return [Switch(file, ".".join(keys), "server") for file, value in values.items() if value in OFF]

    def _files(self, project: Path | None) -> list[Path]:
        """It merges them all. The strongest is first."""
        if project:
            return [folder / name for folder in (project / ".opencode", project) for name in self.reads_comments_in[:2]]
        return [in_home(".config/opencode") / name for name in self.reads_comments_in]
