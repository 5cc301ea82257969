"""What Claude Code's files say about skills: the plugins that are installed, and the skills that are switched off."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.io import decode_text, read_regular_file
from skillsearch.skill import Notice

HIDING_OVERRIDES = ("off", "user-invocable-only")


def settings_files(folders: Iterable[Path]) -> list[Path]:
    """The settings of some `.claude` folders, strongest first."""
    return [folder / name for folder in dict.fromkeys(folders) for name in ("settings.local.json", "settings.json")]


class ClaudeSettings:
    """Settings files, strongest first. One that cannot be used is reported in `warnings`."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.warnings: list[Notice] = []
        self._layers = [self._read(file) for file in reversed(files)]

    def hidden_skills(self) -> frozenset[str]:
        return frozenset(name for name, state in self._merged("skillOverrides").items() if state in HIDING_OVERRIDES)

    def plugin_folders(self, registry: Path, project: Sequence[Path]) -> Iterator[tuple[str, Path]]:
        """Each enabled plugin's name, with each folder of its skills. `project` is the folders from cwd upward."""
        switches = self._merged("enabledPlugins")
        for plugin, installs in sorted(_section(self._read(registry), "plugins").items()):
            home = _install_folder(installs, project)
            if home is None or switches.get(plugin) in (False, "false"):
                continue
            declared = _listed(self._read(home / ".claude-plugin" / "plugin.json").get("skills"))
            for name in ["skills", *(name for name in declared if isinstance(name, str) and "\0" not in name)]:
                if (folder := Path(os.path.normpath(home / name))).is_relative_to(home):
                    yield plugin.rsplit("@", 1)[0], folder

    def _merged(self, key: str) -> dict[str, Any]:
        return {name: value for layer in self._layers for name, value in _section(layer, key).items()}

    def _read(self, file: Path) -> dict[str, Any]:
        data = b""
        try:
            data = read_regular_file(str(file))
            content = json.loads(data) if data else {}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, RecursionError, SkillFileError) as error:
            message = f"its settings for skills and plugins may be missed: {error}; make it a valid JSON file"
            self.warnings.append(Notice(file, message, getattr(error, "lineno", 1)))
            content = _read_loosely(data)
        return content if isinstance(content, dict) else {}


def _read_loosely(data: bytes) -> object:
    """A comment or a spare comma must not bring back the skills that were switched off."""
    from skillsearch.frontmatter.repair import guess_value

    with suppress(InputError, SkillFileError):
        return guess_value(decode_text(data), [], is_prose=False, depth=0)[0]
    return None


def _install_folder(installs: object, project: Sequence[Path]) -> Path | None:
    """The copy that was installed for this project, or else for every project."""
    by_owner = {}
    for install in _listed(installs):
        if isinstance(install, dict) and isinstance(folder := install.get("installPath"), str):
            owner = install.get("projectPath")
            if "\0" not in f"{folder}{owner}":
                by_owner[Path(os.path.realpath(str(owner))) if owner else None] = Path(os.path.normpath(folder))
    return next((by_owner[owner] for owner in (*project, None) if owner in by_owner), None)


def _section(content: dict[str, Any], key: str) -> dict[str, Any]:
    section = content.get(key)
    return section if isinstance(section, dict) else {}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
