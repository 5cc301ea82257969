"""What Claude Code's and Codex's settings say about skills: which are switched off, and which plugins are on."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.paths import StrPath, project_levels
from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.hosts import in_home
from skillsearch.loading.io import SKILL_FILE, decode_text, read_regular_file, unify_newlines
from skillsearch.skill import Notice

HIDING_OVERRIDES = ("off", "user-invocable-only")
PLUGIN_REGISTRY = ".claude/plugins/installed_plugins.json"
PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
SYNCED_FOLDER = "synced"  # in `.claude/skills`, for the skills of a claude.ai account
SYNCED_NAMESPACE = "anthropic-skills"
CODEX_PLUGINS = ".codex/plugins/cache"
CODEX_POLICY_FILE = os.path.join("agents", "openai.yaml")  # in a skill's folder
# Where an administrator puts settings and skills.
CLAUDE_MANAGED = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)
CODEX_MANAGED = Path("/etc/codex")

_OFF = (False, "false")
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_JSON_COMMENT = rf"({_STRING})|(?://|#)[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
_SPARE_COMMA = rf"({_STRING})|,(?=\s*+[\]}}])"
_DENY_RULE = r"Skill(?:\((?:skill:)?/?(.*)\))?"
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
        return bool(path and self.paths) and any(
            os.path.realpath(each) in self.paths for each in (str(path), os.path.dirname(str(path)))
        )


class PluginFolder(NamedTuple):
    plugin: str
    path: Path
    holds_commands: bool = False


class Namespace(NamedTuple):
    """A folder in `.claude/skills` whose skills also answer to `name:skill`, and that is switched off as a whole."""

    name: str = ""
    is_off: bool = False


class _Settings:
    """Settings files, strongest first. One that cannot be used is reported in `warnings`."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.warnings: list[Notice] = []
        self._layers = {file: self._read(file) for file in reversed(files)}

    def merged(self, key: str) -> dict[str, Any]:
        """One section, with each of its keys from the strongest file that has it."""
        return {name: value for layer in self._layers.values() for name, value in _table(layer.get(key)).items()}

    def _read(self, file: Path) -> dict[str, Any]:
        data, is_toml = b"", file.suffix == ".toml"
        try:
            data = read_regular_file(str(file)) if os.access(file, os.F_OK) else b""
            if is_toml:
                return _parse_toml(data.decode("utf-8-sig")) if data else {}
            return _table(json.loads(data)) if data else {}
        except (OSError, ValueError, RecursionError, SkillFileError) as error:
            fix = f"make it a valid {'TOML' if is_toml else 'JSON'} file"
            message = f"its settings for skills and plugins may be missed: {error}; {fix}"
            self.warnings.append(Notice(file, message, getattr(error, "lineno", 1)))
        with suppress(ValueError, RecursionError, InputError, SkillFileError):
            return _table(_parse_leniently(unify_newlines(decode_text(data)), is_toml))
        return {}


class ClaudeSettings(_Settings):
    """Claude Code's settings."""

    @staticmethod
    def files(levels: Iterable[Path], with_user: bool) -> list[Path]:
        """The files that hold for a project, strongest first. `levels` are its folders, nearest first."""
        folders = [level / ".claude" for level in levels] + [in_home(".claude")] * with_user
        own = [folder / name for folder in dict.fromkeys(folders) for name in ("settings.local.json", "settings.json")]
        if not with_user:
            return own
        drop_ins = sorted((CLAUDE_MANAGED / "managed-settings.d").glob("*.json"), reverse=True)
        return [in_home(".claude/remote-settings.json"), *drop_ins, CLAUDE_MANAGED / "managed-settings.json", *own]

    def switches(self) -> Switches:
        """What `skillOverrides` and the deny rules switch off. Deny rules add up across files."""
        permissions = (_table(layer.get("permissions")) for layer in self._layers.values())
        rules = [rule for section in permissions for rule in _list(section.get("deny"))]
        denied = [match[1] or "*" for rule in rules if (match := re.fullmatch(_DENY_RULE, str(rule).strip()))]
        # The host reads `deploy *` and `deploy:*` as a prefix, so they block `deploy-prod` too.
        patterns = {re.sub(r"[\s:]\*$", "*", rule.strip()) for rule in denied}
        names = (name for name, state in self.merged("skillOverrides").items() if state in HIDING_OVERRIDES)
        return Switches(tuple(sorted(names)), tuple(sorted(patterns)))

    def namespace(self, folder: str) -> Namespace | None:
        """What a folder directly in `.claude/skills` is, if it holds the synced skills or a plugin."""
        if folder.endswith(f"{os.sep}{SYNCED_FOLDER}"):
            is_off = any(layer.get("syncClaudeAiSkills") in _OFF for layer in self._layers.values())
            return Namespace(SYNCED_NAMESPACE, is_off)
        if not os.access(f"{folder}/{PLUGIN_MANIFEST}", os.F_OK):
            return None
        manifest = self._read(Path(folder, PLUGIN_MANIFEST))
        name = _plugin_name(manifest, os.path.basename(folder))
        switches = self.merged("enabledPlugins")
        by_folder = switches.get(f"{os.path.basename(folder)}@skills-dir", manifest.get("defaultEnabled"))
        return Namespace(name, switches.get(f"{name}@skills-dir", by_folder) in _OFF)

    def plugin_folders(self, levels: Sequence[Path], on_by_default: bool) -> Iterator[PluginFolder]:
        """The folders of each enabled plugin. `on_by_default` counts those that `enabledPlugins` does not name."""
        switches, marketplaces = self.merged("enabledPlugins"), dict[str, dict[str, Any]]()
        for key, installs in sorted(_table(self._read(in_home(PLUGIN_REGISTRY)).get("plugins")).items()):
            home = _install_folder(installs, levels)
            if home is None or switches.get(key, on_by_default) in _OFF:
                continue
            name, _, market = key.rpartition("@") if "@" in key else (key, "", "")
            if market not in marketplaces:
                marketplaces[market] = self._marketplace(market, home)
            entry, manifest = _table(marketplaces[market].get(name)), self._read(home / PLUGIN_MANIFEST)
            if key not in switches and (manifest | entry).get("defaultEnabled") is False:
                continue
            # Plugins may share one source folder, so a marketplace's list replaces the default `skills/`.
            skills = [*_list(entry.get("skills") or "skills"), *_list(manifest.get("skills"))]
            if skills == ["skills"] and not (home / "skills").is_dir() and (home / SKILL_FILE).is_file():
                skills = ["."]
            commands = _list(entry.get("commands") or manifest.get("commands") or "commands")
            prefix = _plugin_name(manifest, name)
            yield from (PluginFolder(prefix, folder) for folder in _inside(home, skills))
            yield from (PluginFolder(prefix, folder, holds_commands=True) for folder in _inside(home, commands))

    def _marketplace(self, market: str, install: Path) -> dict[str, Any]:
        """Its entries, by plugin name."""
        known = _table(self._read(in_home(".claude/plugins/known_marketplaces.json")).get(market))
        places = [known.get("installLocation"), in_home(".claude/plugins/marketplaces") / market, install]
        for place in map(str, filter(None, places)):
            file = place if os.path.isfile(place) else os.path.join(place, ".claude-plugin", "marketplace.json")
            if os.path.isfile(file):
                return {str(_table(entry).get("name")): entry for entry in _list(self._read(Path(file)).get("plugins"))}
        return {}


class CodexSettings(_Settings):
    """Codex's settings."""

    @staticmethod
    def files(levels: Iterable[Path], with_user: bool) -> list[Path]:
        """The files that hold for a project, strongest first. `levels` are its folders, nearest first."""
        folders = [level / ".codex" for level in levels] + [in_home(".codex"), CODEX_MANAGED] * with_user
        return [folder / "config.toml" for folder in dict.fromkeys(folders)]

    def switches(self) -> Switches:
        """What `[[skills.config]]` switches off, by name or by path. A later entry replaces an earlier one."""
        names, paths = {}, {}
        for entry in map(_table, _list(self._of_user("skills").get("config"))):  # Codex reads no other file's
            is_off = entry.get("enabled") in _OFF
            if isinstance(name := entry.get("name"), str):
                names[name.strip()] = is_off
            if isinstance(path := entry.get("path"), str) and "\0" not in path:
                paths[os.path.realpath(in_home(".codex") / os.path.expanduser(path))] = is_off
        return Switches(tuple(filter(names.get, sorted(names))), (), tuple(filter(paths.get, sorted(paths))))

    def plugin_folders(self) -> Iterator[PluginFolder]:
        """The skills of each installed plugin that is not disabled, at its latest install."""
        sections = (self.merged("plugins"), self._of_user("plugins"))  # a repository cannot undo the user's switch
        disabled = {key for section in sections for key in section if _table(section[key]).get("enabled") in _OFF}
        for plugin in sorted(in_home(CODEX_PLUGINS).glob("*/*/")):
            versions = list(plugin.glob("[!.]*/"))
            if versions and f"{plugin.name}@{plugin.parent.name}" not in disabled:
                home = max(versions, key=os.path.getmtime)
                declared = self._read(home / ".codex-plugin/plugin.json").get("skills")
                yield from (PluginFolder(plugin.name, folder) for folder in _inside(home, _list(declared or "skills")))

    def _of_user(self, key: str) -> dict[str, Any]:
        """One section of the user's own file."""
        own = os.path.realpath(in_home(".codex"))
        layers = (layer for file, layer in self._layers.items() if layer and os.path.realpath(file.parent) == own)
        return _table(next(layers, {}).get(key))


def switched_off(cwd: StrPath | None = None) -> Switches:
    """What the user has switched off in Claude Code or Codex, for the project at `cwd`."""
    levels = project_levels(cwd)
    return combine(kind(kind.files(levels, with_user=True)).switches() for kind in (ClaudeSettings, CodexSettings))


def combine(switches: Iterable[Switches]) -> Switches:
    """Hides what any of them hides."""
    return Switches(*(sum(parts, ()) for parts in zip(*switches, strict=True)))


def is_explicit_only(policy_file: str) -> bool:
    """Whether a skill's `agents/openai.yaml` says that only the user may invoke it."""
    try:
        data = read_regular_file(policy_file)
        text = decode_text(data) if b"\0" in data else data.decode(errors="replace")  # UTF-16 has the zeros
    except (OSError, InputError, SkillFileError):
        return False
    return bool(re.search(_EXPLICIT_ONLY, text))


def blank_comments(text: str) -> str:
    """JSON text with spaces in place of its comments and spare commas, so that every offset stays the same."""
    for pattern in (_JSON_COMMENT, _SPARE_COMMA):
        text = re.sub(pattern, lambda match: match[1] or re.sub(".", " ", match[0]), text)
    return text


def _parse_toml(text: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads(text)


def _parse_leniently(text: str, is_toml: bool) -> object:
    """A comment, a missing comma or another encoding must not bring back the skills that were switched off."""
    from skillsearch.frontmatter.repair import guess_value

    return _parse_toml(text) if is_toml else guess_value(blank_comments(text), [], is_prose=False, depth=0)[0]


def _plugin_name(manifest: dict[str, Any], default: str) -> str:
    name = manifest.get("name")
    return name if name and isinstance(name, str) else default


def _install_folder(installs: object, levels: Sequence[Path]) -> Path | None:
    """The copy that was installed for this project, or else for every project."""
    by_owner = {}
    for install in map(_table, _list(installs)):
        folder, owner = install.get("installPath"), install.get("projectPath")
        if isinstance(folder, str) and "\0" not in f"{folder}{owner}":
            by_owner[Path(os.path.realpath(str(owner))) if owner else None] = Path(os.path.normpath(folder))
    return next((by_owner[owner] for owner in (*levels, None) if owner in by_owner), None)


def _inside(home: Path, names: list[Any]) -> Iterator[Path]:
    """The paths among a manifest's `names` that stay inside the plugin."""
    for name in names:
        if isinstance(name, str) and "\0" not in name:
            path = Path(os.path.normpath(home / name))
            if path.is_relative_to(home):
                yield path.parent if path.name == SKILL_FILE else path


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
