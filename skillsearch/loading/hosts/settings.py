"""Reads a host's settings, for what they say about skills: which are switched off, and which plugins are on."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.io import SKILL_FILE, decode_text, read_regular_file, unify_newlines
from skillsearch.skill import Notice

# The variables that move a folder out of the home folder, for every host that reads it.
HOME_VARIABLES = {
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
    ".copilot": "COPILOT_HOME",
    ".config": "XDG_CONFIG_HOME",
}
PARENT_VARIABLES = {".gemini": "GEMINI_CLI_HOME"}  # these name the folder above
OFF = (False, "false")

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
JSON_COMMENT = rf"({_STRING})|(?://|#)[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
_SPARE_COMMA = rf"({_STRING})|,(?=\s*+[\]}}])"
_EXPLICIT_ONLY = r"""(?im)^[^#\n]*allow[_-]implicit[_-]invocation["']?\s*+:\s*+["']?(?:false|no|off)\b"""


class Switches(NamedTuple):
    """The skills that the user has switched off."""

    names: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()  # globs, from deny rules
    paths: tuple[str, ...] = ()  # of a SKILL.md or its folder, with links resolved

    def hides(self, names: Iterable[str], path: str | None = None) -> bool:
        """Whether they hide the skill that goes by these `names` and has this SKILL.md."""
        for name in names:
            spellings = (name, name.rpartition(":")[2])  # `Skill(deploy)` also blocks `plugin:deploy`
            if name in self.names or any(fnmatchcase(each, glob) for glob in self.patterns for each in spellings):
                return True
        if not path or not self.paths:
            return False
        return any(os.path.realpath(each) in self.paths for each in (path, os.path.dirname(path)))


class SkillRoot(NamedTuple):
    """A folder to search, and everything apart from a skill's own files that shapes the skills in it."""

    path: str
    scope: str
    plugin: str = ""
    holds_commands: bool = False  # one Markdown file each
    is_foreign: bool = False  # the host does not read this folder itself
    switches: Switches = Switches()
    is_default_hosts: bool = False  # it is a folder of `DEFAULT_HOST`
    namespace: str = ""  # of the subfolder that holds the skill, which then also answers to `namespace:skill`
    is_off: bool = False  # that namespace is switched off as a whole
    settings_key: str = ""  # changes with the fields above

    def holds_directly(self, location: str) -> bool:
        """Whether the folder of this SKILL.md is in no subfolder."""
        return os.path.dirname(os.path.dirname(location)) == self.path


class HostSettings:
    """One reading of a host's settings files. By the open standard there are none.

    A file that cannot be used is reported in `warnings`.
    """

    folder = ""  # that holds a project's files
    plugin_registry = ""  # the file in the home folder that changes when a plugin is installed

    def __init__(self, files: Sequence[Path]) -> None:
        self.warnings: list[Notice] = []
        self._layers = {file: self._read(file) for file in reversed(files)}

    @classmethod
    def files(cls, levels: Iterable[Path], with_user: bool) -> list[Path]:
        """The files that hold for a project, strongest first. `levels` are its folders, nearest first."""
        return []

    def switches(self) -> Switches:
        return Switches()

    def namespace(self, folder: str) -> tuple[str, bool] | None:
        """If a root's subfolder holds skills that are kept apart: their namespace, and whether that is off."""
        return None

    def plugin_roots(self, levels: Sequence[Path], for_any_host: bool) -> Iterator[SkillRoot]:
        """The folders of the enabled plugins. `for_any_host` asks for the skills of all that are not switched off."""
        return iter(())

    def values(self, *keys: str) -> dict[Path, Any]:
        """The value at `keys` in each file that has one, strongest first."""
        found: dict[Path, Any] = dict(reversed(self._layers.items()))
        for key in keys:
            found = {file: value[key] for file, value in found.items() if key in as_table(value)}
        return found

    def strongest(self, *keys: str) -> dict[Path, Any]:
        """The first of those `values`, if there is one."""
        return dict(list(self.values(*keys).items())[:1])

    def merged(self, key: str) -> dict[str, Any]:
        """One section, with each of its keys from the strongest file that has it."""
        return {name: value for layer in self._layers.values() for name, value in as_table(layer.get(key)).items()}

    @staticmethod
    def _roots_in(plugin: str, home: Path, names: list[Any], holds_commands: bool = False) -> Iterator[SkillRoot]:
        """A root for each of a manifest's `names` that stays inside the plugin's folder, `home`."""
        for name in names:
            if isinstance(name, str) and "\0" not in name:
                path = Path(os.path.normpath(home / name))
                if path.is_relative_to(home):
                    folder = path.parent if path.name == SKILL_FILE else path
                    yield SkillRoot(str(folder), "plugin", plugin, holds_commands)

    def _read(self, file: Path) -> dict[str, Any]:
        is_toml = file.suffix == ".toml"
        data = b""
        try:
            if os.access(file, os.F_OK):
                data = read_regular_file(str(file))
            if not data:
                return {}
            return _parse_toml(data.decode("utf-8-sig")) if is_toml else as_table(json.loads(data))
        except (OSError, ValueError, RecursionError, SkillFileError) as error:
            fix = f"make it a valid {'TOML' if is_toml else 'JSON'} file"
            message = f"its settings for skills and plugins may be missed: {error}; {fix}"
            self.warnings.append(Notice(file, message, getattr(error, "lineno", 1)))
        # A comment, a missing comma or another encoding must not bring back the skills that were switched off.
        from skillsearch.frontmatter.repair import guess_value

        with suppress(ValueError, RecursionError, InputError, SkillFileError):
            text = unify_newlines(decode_text(data))
            if is_toml:
                return _parse_toml(text)
            return as_table(guess_value(blank_comments(text), [], is_prose=False, depth=0)[0])
        return {}


def in_home(relative: str) -> Path:
    """A host's path in the home folder, or where a variable has moved it."""
    folder, _, rest = relative.partition("/")
    if folder in PARENT_VARIABLES and os.environ.get(PARENT_VARIABLES[folder]):
        return Path(os.environ[PARENT_VARIABLES[folder]], relative).expanduser().absolute()
    moved = folder in HOME_VARIABLES and os.environ.get(HOME_VARIABLES[folder])
    return Path(moved, rest).expanduser().absolute() if moved else Path.home() / relative


def combine(switches: Iterable[Switches]) -> Switches:
    """Hides what any of them hides."""
    return Switches(*(sum(parts, ()) for parts in zip(*switches, strict=True)))


def is_explicit_only(policy_file: str) -> bool:
    """Whether a skill's policy file says that only the user may invoke it."""
    try:
        data = read_regular_file(policy_file)
        text = decode_text(data) if b"\0" in data else data.decode(errors="replace")  # UTF-16 has the zeros
    except (OSError, InputError, SkillFileError):
        return False
    return bool(re.search(_EXPLICIT_ONLY, text))


def blank_comments(text: str) -> str:
    """JSON text with spaces in place of its comments and spare commas, so that every offset stays the same."""
    for pattern in (JSON_COMMENT, _SPARE_COMMA):
        text = re.sub(pattern, lambda match: match[1] or re.sub(".", " ", match[0]), text)
    return text


def as_table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _parse_toml(text: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads(text)
