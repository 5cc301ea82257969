"""Claude Code."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillsearch._util.paths import project_levels
from skillsearch.loading.hosts.base import SHORT_LISTING_CHARS, Host, Listing, TranscriptRow, Trim
from skillsearch.loading.hosts.settings import OFF, HostSettings, SkillRoot, Switches, as_list, as_table, in_home
from skillsearch.loading.io import SKILL_FILE, folder_name
from skillsearch.skill import Skill

_MANAGED_ON = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
MANAGED = Path(_MANAGED_ON.get(sys.platform, "/etc/claude-code"))  # where an administrator puts settings and skills
PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
SYNCED_FOLDER = "synced"  # in `.claude/skills`, for the skills of a claude.ai account
SYNCED_NAMESPACE = "anthropic-skills"
HIDING_OVERRIDES = ("off", "user-invocable-only")
NAME_ONLY = "name-only"
LISTING_CHARS = 24_000  # what it sends at most with its default model, apart from its built-in skills
DESCRIPTION_CHARS = 1536
MOST_USED = 3  # these keep their descriptions

_DENY_RULE = r"Skill(?:\((?:skill:)?/?(.*)\))?"


class ClaudeSettings(HostSettings):
    folder = ".claude"
    plugin_registry = ".claude/plugins/installed_plugins.json"

    @classmethod
    def files(cls, levels: Iterable[Path], with_user: bool) -> list[Path]:
        folders = [level / cls.folder for level in levels]
        managed = []
        if with_user:
            folders.append(in_home(cls.folder))
            drop_ins = sorted((MANAGED / "managed-settings.d").glob("*.json"), reverse=True)
            managed = [in_home(".claude/remote-settings.json"), *drop_ins, MANAGED / "managed-settings.json"]
        own = [folder / name for folder in dict.fromkeys(folders) for name in ("settings.local.json", "settings.json")]
        return managed + own

    def switches(self) -> Switches:
        """What `skillOverrides` and the deny rules switch off. Deny rules add up across files."""
        patterns = set()
        for layer in self._layers.values():
            for rule in as_list(as_table(layer.get("permissions")).get("deny")):
                match = re.fullmatch(_DENY_RULE, str(rule).strip())
                if match:
                    # It reads `deploy *` and `deploy:*` as a prefix, so they block `deploy-prod` too.
                    patterns.add(re.sub(r"[\s:]\*$", "*", (match[1] or "*").strip()))
        names = (name for name, state in self.merged("skillOverrides").items() if state in HIDING_OVERRIDES)
        return Switches(tuple(sorted(names)), tuple(sorted(patterns)))

    def namespace(self, folder: str) -> tuple[str, bool] | None:
        """The synced skills are one, and so is each plugin in `.claude/skills`."""
        if folder.endswith(f"{os.sep}{SYNCED_FOLDER}"):
            return SYNCED_NAMESPACE, any(layer.get("syncClaudeAiSkills") in OFF for layer in self._layers.values())
        if not os.access(f"{folder}/{PLUGIN_MANIFEST}", os.F_OK):
            return None
        manifest = self._read(Path(folder, PLUGIN_MANIFEST))
        name = _plugin_name(manifest, os.path.basename(folder))
        enabled = self.merged("enabledPlugins")
        by_folder = enabled.get(f"{os.path.basename(folder)}@skills-dir", manifest.get("defaultEnabled"))
        return name, enabled.get(f"{name}@skills-dir", by_folder) in OFF

    def plugin_roots(self, levels: Sequence[Path], for_any_host: bool) -> Iterator[SkillRoot]:
        enabled = self.merged("enabledPlugins")
        installed = as_table(self._read(in_home(self.plugin_registry)).get("plugins"))
        marketplaces: dict[str, dict[str, Any]] = {}
        for key, installs in sorted(installed.items()):
            home = _install_folder(installs, levels)
            if home is None or enabled.get(key, for_any_host) in OFF:
                continue
            name, _, market = key.rpartition("@") if "@" in key else (key, "", "")
            if market not in marketplaces:
                marketplaces[market] = self._marketplace(market, home)
            entry = as_table(marketplaces[market].get(name))
            manifest = self._read(home / PLUGIN_MANIFEST)
            if key not in enabled and (manifest | entry).get("defaultEnabled") is False:
                continue
            plugin = _plugin_name(manifest, name)
            # Plugins may share one source folder, so a marketplace's list replaces the default `skills/`.
            skills = as_list(entry.get("skills") or "skills") + as_list(manifest.get("skills"))
            if skills == ["skills"] and not (home / "skills").is_dir() and (home / SKILL_FILE).is_file():
                skills = ["."]
            yield from self._roots_in(plugin, home, skills)
            if not for_any_host:
                commands = as_list(entry.get("commands") or manifest.get("commands") or "commands")
                yield from self._roots_in(plugin, home, commands, holds_commands=True)

    def _marketplace(self, market: str, install: Path) -> dict[str, Any]:
        """Its entries, by plugin name."""
        known = as_table(self._read(in_home(".claude/plugins/known_marketplaces.json")).get(market))
        places = [known.get("installLocation"), in_home(".claude/plugins/marketplaces") / market, install]
        for place in map(str, filter(None, places)):
            file = place if os.path.isfile(place) else os.path.join(place, ".claude-plugin", "marketplace.json")
            if os.path.isfile(file):
                entries = as_list(self._read(Path(file)).get("plugins"))
                return {str(as_table(entry).get("name")): entry for entry in entries}
        return {}


class ClaudeCode(Host):
    name = "claude-code"
    project = ".claude/skills"
    user = ".claude/skills"
    user_wins = True
    settings = ClaudeSettings
    policy_file = ""
    invokes_by_name = True

    servers_file = ".mcp.json"
    server_chars = 500
    hooks_file = ".claude/settings.json"

    row_marks = (b'"user"', b'"Skill"', b"SKILL.md", b'"compact_boundary"', b'"queued_command"', b"__skill_search")
    own_text = ("<command-name>", "<command-message>")
    invocation = r"<command-name>/?([^<\n]+)</command-name>"
    session_files = (".claude/projects/*/*.jsonl",)
    session_marks = (b'"end_turn"', b"__skill_get")

    def roots(self, scopes: Collection[str], levels: Sequence[Path]) -> list[SkillRoot]:
        folders = self.folders(scopes, levels)
        if "user" in scopes:
            folders = {MANAGED / self.user: "user"} | folders
        skills = [SkillRoot(str(folder), scope) for folder, scope in folders.items()]
        commands = [
            SkillRoot(str(folder.with_name("commands")), scope, holds_commands=True)
            for folder, scope in folders.items()
        ]
        return skills + commands  # any skill wins over a command of its name

    def by_precedence(self, stat_keys: dict[str, str], root_of: Mapping[str, SkillRoot]) -> dict[str, str]:
        """It keeps a namespace's skills apart, so they shadow no other. A plugin's top SKILL.md is an ordinary one."""

        def rank(location: str) -> int:
            root = root_of[location]
            if not root.namespace or root.holds_directly(location):
                return 0
            return 2 if root.is_off else 1

        return {location: stat_keys[location] for location in sorted(stat_keys, key=rank)}

    def finds(self, location: str, root: SkillRoot) -> bool:
        """It does not look into a category's folder."""
        return not root.is_foreign and (bool(root.plugin) or root.holds_commands or root.holds_directly(location))

    def skill_name(self, skill: Skill, root: SkillRoot) -> str:
        """It names a skill by its folder."""
        if skill.path and not root.plugin and not root.holds_commands and self.finds(str(skill.path), root):
            return folder_name(skill.path)
        return skill.name

    def servers_path(self, project: Path | None) -> Path:
        if project:
            return project / self.servers_file
        return in_home(".claude/.claude.json" if os.environ.get("CLAUDE_CONFIG_DIR") else ".claude.json")

    def trim_path(self, project: Path | None) -> Path | None:
        return project / ".claude/settings.local.json" if project else in_home(".claude/settings.json")

    def plan_trim(self, listing: Listing) -> Trim:
        """`name-only` drops a skill's description, and the model can still invoke it."""
        added = listing.ours.get("skillOverrides", {})
        overrides = ClaudeSettings(ClaudeSettings.files(project_levels(), with_user=True)).merged("skillOverrides")
        own = {name: state for name, state in overrides.items() if added.get(name) != state}
        unsearched = {skill.name for skill in listing.skills} - {skill.name for skill in listing.searchable}
        added = {name: state for name, state in added.items() if name not in unsearched}
        full = _listing_size(listing.skills, own)
        notes = []
        if full > SHORT_LISTING_CHARS:
            free = [
                skill.name
                for skill in listing.searchable
                if skill.scope != "plugin" and skill.name not in own and str(skill.frontmatter.get("name")) not in own
            ]
            most_used = self._most_used(free, listing.count_loads())
            added = {name: NAME_ONLY for name in [*added, *free] if name not in most_used}
            notes.append(f"{len(free) - len(most_used):,} skills are listed by name only, and can be used as before.")
            if most_used:
                notes.append(f"The most used keep their descriptions: {', '.join(most_used)}.")
            plugins = [skill for skill in listing.skills if skill.scope == "plugin"]
            if plugins:
                size = _listing_size(plugins, {})
                notes.append(f"No setting trims the skills of plugins, which take up to {size:,} characters.")
        names_alone = sum(len(f"- {skill.name}\n") for skill in listing.skills)
        before = max(names_alone, min(full, LISTING_CHARS))
        after = max(names_alone, min(_listing_size(listing.skills, added | own), LISTING_CHARS))
        return Trim(before, after, {"skillOverrides": added}, notes)

    def _most_used(self, names: list[str], logged: Counter[str]) -> list[str]:
        """By our usage log or its own counts, whichever is higher."""
        uses = logged | self.count_uses()
        return sorted(filter(uses.get, names), key=lambda name: (-uses[name], name))[:MOST_USED]

    def count_uses(self) -> Counter[str]:
        """The format is not documented, so a row that is not understood is skipped."""
        usage = {}
        with suppress(OSError, ValueError, RecursionError):
            usage = as_table(as_table(json.loads(self.servers_path(None).read_bytes())).get("skillUsage"))
        counts = {name: as_table(row).get("usageCount") for name, row in usage.items()}
        return Counter({name: count for name, count in counts.items() if isinstance(count, int) and count > 0})

    def child_transcripts(self, transcript: Path) -> Iterable[Path]:
        return (transcript.with_suffix("") / "subagents").rglob("*.jsonl")

    def is_running(self) -> bool:
        return bool(os.environ.get("CLAUDE_PROJECT_DIR"))

    def project_folder(self, cwd: str | None) -> str | None:
        """Its `cwd` follows the agent, even into another repository."""
        started = os.environ.get("CLAUDE_PROJECT_DIR")
        if not started:
            return cwd
        levels = project_levels(cwd or started)
        start = Path(started).resolve()
        below = levels[: levels.index(start)] if start in levels else []
        return next((str(level) for level in below if os.path.isdir(level / self.project)), started)

    def read_row(self, row: dict[str, Any]) -> TranscriptRow | None:
        by_child = bool(row.get("isSidechain"))
        if by_child and row.get("type") != "assistant":
            return None
        if row.get("subtype") == "compact_boundary":
            return TranscriptRow(compacts=True)
        if row.get("type") == "user":
            return _read_message(row, row, row["message"]["content"])
        if row.get("type") == "attachment" and row["attachment"]["type"] == "queued_command":  # typed during a turn
            return _read_message(row, row["attachment"], row["attachment"]["prompt"])
        if row.get("type") != "assistant":
            return None
        calls = [block for block in row["message"]["content"] if block.get("type") == "tool_use"]
        invoked = [call["input"]["skill"].removeprefix("/") for call in calls if call["name"] == "Skill"]
        paths = [str(call["input"]["file_path"]) for call in calls if call["name"] == "Read"]
        fetched = [str(call["input"]["name"]) for call in calls if call["name"].endswith("__skill_get")]
        return TranscriptRow(
            invoked=invoked,
            read=" ".join(paths),
            searches=any(call["name"].endswith("__skill_search") for call in calls),
            by_child=by_child,
            fetched=fetched,
            ends_turn=row["message"].get("stop_reason") == "end_turn",
        )


def _read_message(row: dict[str, Any], details: dict[str, Any], content: Any) -> TranscriptRow:
    """`details` is the part of the row that says who sent it."""
    sender = as_table(details.get("origin")).get("kind", "human")
    is_generated = bool(details.get("isMeta") or details.get("isCompactSummary")) or sender != "human"
    message = TranscriptRow.of_message(content, is_generated)
    arguments = None
    for text in message.texts:
        if text.startswith(ClaudeCode.own_text):
            arguments = text.partition("<command-args>")[2].partition("</command-args>")[0].strip()
    return message._replace(
        id=str(row.get("uuid") or ""),
        arguments=arguments,
        is_copy=bool(row.get("forkedFrom")),  # such a fork gives its copies new ids
        timestamp=str(row.get("timestamp") or ""),
        cwd=str(row.get("cwd") or ""),
    )


def _plugin_name(manifest: dict[str, Any], default: str) -> str:
    name = manifest.get("name")
    return name if name and isinstance(name, str) else default


def _install_folder(installs: object, levels: Sequence[Path]) -> Path | None:
    """The copy that was installed for this project, or else for every project."""
    by_owner = {}
    for install in map(as_table, as_list(installs)):
        folder = install.get("installPath")
        owner = install.get("projectPath")
        if isinstance(folder, str) and "\0" not in f"{folder}{owner}":
            project = Path(os.path.realpath(str(owner))) if owner else None
            by_owner[project] = Path(os.path.normpath(folder))
    return next((by_owner[owner] for owner in (*levels, None) if owner in by_owner), None)


def _listing_size(skills: Iterable[Skill], overrides: dict[str, Any]) -> int:
    size = 0
    for skill in skills:
        text = " - ".join(filter(None, [skill.description, skill.when_to_use]))[:DESCRIPTION_CHARS]
        is_name_only = overrides.get(skill.name) == NAME_ONLY and skill.scope != "plugin"
        size += len(f"- {skill.name}\n" if is_name_only else f"- {skill.name}: {text}\n")
    return size
