"""Claude Code."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from skillsearch._util.paths import project_levels
from skillsearch.loading.hosts.base import SEARCH_TOOL, SERVER, Host, Listing, Setting, Switch, TranscriptRow, Trim
from skillsearch.loading.hosts.settings import OFF, HostSettings, SkillRoot, Switches, as_list, as_table, in_home
from skillsearch.loading.io import SKILL_FILE, folder_name
from skillsearch.skill import Skill

_MANAGED_ON = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
MANAGED = Path(_MANAGED_ON.get(sys.platform, "/etc/claude-code"))  # where an administrator puts settings and skills
PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
SYNCED_FOLDER = "synced"  # in `.claude/skills`, for the skills of a claude.ai account
SYNCED_NAMESPACE = "anthropic-skills"
HIDING_OVERRIDES = ("off", "user-invocable-only")
SEARCH_RULE = f"mcp__{SERVER}__{SEARCH_TOOL}"

# The listing's budget is a fraction of the context window. Over budget every name stays, and the most used skills keep
# their descriptions. Sizes are in characters.
BUDGET = "skillListingBudgetFraction"
BUDGET_VARIABLE = "SLASH_COMMAND_TOOL_CHAR_BUDGET"
DEFAULT_FRACTION = 0.01
WINDOW_CHARS = 3_000_000  # 1M tokens
BUILT_IN_CHARS = 6_500  # its own skills, which always keep their descriptions
DESCRIPTION_CHARS = 1536
DESCRIBED = 4  # of median length. It passes over one that does not fit and takes shorter ones, so it gets more
SHORT_LISTING_CHARS = 8_000  # up to here the model picks well from it, so it is left alone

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
    server_chars = 640
    asks_to_search = True
    search_rule = Setting(("permissions", "allow"), SEARCH_RULE, is_item=True)
    hooks_file = ".claude/settings.json"
    tool_events: Mapping[str, Sequence[str]] = {
        Host.prompt_event: ("hook_event_name", "prompt", "session_id", "transcript_path", "cwd", "source"),
        Host.compact_event: ("hook_event_name", "session_id", "transcript_path", "cwd"),
    }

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

    def rules_path(self, project: Path | None) -> Path | None:
        return self.hooks_path(project)

    def search_restricted_in(self) -> Path | None:
        settings = _read_settings()
        for kind in ("deny", "ask"):
            for file, rules in settings.values("permissions", kind).items():
                names = [str(rule).partition("(")[0].strip() for rule in as_list(rules)]
                if any(name == f"mcp__{SERVER}" or fnmatchcase(SEARCH_RULE, name) for name in names):
                    return file
        return None

    def switched_off(self) -> list[Switch]:
        settings = _read_settings()
        switches = [
            Switch(file, key, "hooks")
            for key in ("disableAllHooks", "allowManagedHooksOnly")
            for file, is_on in settings.strongest(key).items()
            if is_on is True
        ]
        for file, servers in settings.values("deniedMcpServers").items():
            if {"serverName": SERVER} in as_list(servers):
                switches.append(Switch(file, "deniedMcpServers", "server"))
        own = HostSettings([self.servers_path(None)])
        if not own.values(self.servers_key, SERVER):  # so only the project's entry could start it
            for file, servers in settings.values("disabledMcpjsonServers").items():
                if SERVER in as_list(servers):
                    switches.append(Switch(file, "disabledMcpjsonServers", "server"))
        for level in project_levels():
            for file, servers in own.values("projects", level.as_posix(), "disabledMcpServers").items():
                if SERVER in as_list(servers):
                    switches.append(Switch(file, "disabledMcpServers", "server"))
        return switches

    def plan_trim(self, listing: Listing) -> Trim:
        """One budget covers plugins, other projects and the skills that are added later."""
        settings = _read_settings()
        ours = {file: each.value for file, added in listing.ours.items() for each in added if each.keys == (BUDGET,)}
        # The user's budget serves other projects too, so a run in this one never lowers it.
        least = 0 if listing.project else ours.get(in_home(self.hooks_file), 0)
        earlier = [Setting((BUDGET,), least)] if least else []
        chosen_in = [str(file) for file in settings.values(BUDGET) if file not in ours]
        chosen_in += map(str, settings.values("env", BUDGET_VARIABLE))
        if os.environ.get(BUDGET_VARIABLE):
            chosen_in.append(BUDGET_VARIABLE)
        if chosen_in:
            return Trim(earlier, [f"The listing of skills keeps the budget that you set in {chosen_in[0]}."])
        if not listing.is_searched:
            return Trim([], ["The listing of skills is left whole, since --root or --scope leaves some unsearched."])

        overrides = settings.merged("skillOverrides")
        trimmed = {each.keys[-1] for added in listing.ours.values() for each in added}  # by an earlier release
        unlisted = {name for name, state in overrides.items() if state == "name-only"} - trimmed
        names = sum(len(f"- {skill.name}\n") for skill in listing.skills)
        texts = [_listed_text(skill) for skill in listing.skills if skill.name not in unlisted]
        described = sum(map(len, texts))

        def size(fraction: float) -> int:
            return max(names, min(names + described, round(fraction * WINDOW_CHARS) - BUILT_IN_CHARS))

        before = size(DEFAULT_FRACTION)
        if before <= SHORT_LISTING_CHARS and not least:
            return Trim([], [f"The listing of skills is left alone: it takes only about {before:,} characters."])
        lengths = sorted(map(len, texts)) or [0]
        needed = BUILT_IN_CHARS + names + DESCRIBED * lengths[len(lengths) // 2]
        fraction = max(round(needed / WINDOW_CHARS, 5), least)
        if fraction >= DEFAULT_FRACTION:
            return Trim([], ["The listing of skills stays as it is: the names nearly fill its budget."])
        note = f"With {BUDGET} at {fraction}, every name stays and the most used skills keep their descriptions."
        return Trim([Setting((BUDGET,), fraction)], [note], before, size(fraction))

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
        """Other hosts set its variable too, beside one of their own."""
        others = ("CURSOR_PROJECT_DIR", "GEMINI_PROJECT_DIR", "COPILOT_PROJECT_DIR")
        return bool(os.environ.get("CLAUDE_PROJECT_DIR")) and not any(map(os.environ.get, others))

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
        if row.get("type") == "user" and "message" in row:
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


def _read_settings() -> ClaudeSettings:
    return ClaudeSettings(ClaudeSettings.files(project_levels(), with_user=True))


def _listed_text(skill: Skill) -> str:
    """What follows its name."""
    return ": " + " - ".join(filter(None, [skill.description, skill.when_to_use]))[:DESCRIPTION_CHARS]
