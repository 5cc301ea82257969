"""A host's own listing of skills: what it costs in each request, and the settings that shorten it."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.paths import project_levels
from skillsearch.errors import SkillFileError, StateError
from skillsearch.loading.discovery import settle_clashes
from skillsearch.loading.host_settings import ClaudeSettings, CodexSettings
from skillsearch.loading.hosts import CLAUDE_CODE, CODEX, HOSTS, SCOPES, in_home
from skillsearch.loading.provider import FolderProvider
from skillsearch.skill import Skill
from skillsearch.state.usage import UsageLog

SHORT_LISTING_CHARS = 8_000  # up to here the host's model picks well from it, so it is left alone
MOST_USED = 3  # these keep their descriptions
NAME_ONLY = "name-only"
# What each host sends at most with its default model, apart from its built-in skills.
CLAUDE_LISTING_CHARS, CODEX_LISTING_CHARS = 24_000, 21_000
CLAUDE_DESCRIPTION_CHARS = 1536
SERVER_CHARS = {CLAUDE_CODE: 500, CODEX: 300}  # what our MCP server adds to each request
# By default Codex starts a turn without a server that takes over a second, and the model would then see no skill.
CODEX_STARTUP_WAIT = {"mcp_optional_startup_grace_ms": 5000}

Settings = dict[str, dict[str, Any]]  # by section ("" is the top level), then by key


class Trim(NamedTuple):
    """How to shorten a listing. Sizes are in characters."""

    before: int  # without any setting of ours
    after: int
    settings: Settings  # all that should stand in the file, those of earlier runs too
    notes: list[str]  # for the user


class _Listed(NamedTuple):
    skills: list[Skill]
    searchable: list[Skill]  # those that the hook and the server will find; the others must keep their place


def plan_trim(host: str, searched: FolderProvider, ours: Settings, for_project: bool) -> Trim:
    """Measure the host's listing in the working folder, and choose the settings that shorten it.

    Args:
        host: One of `HOSTS`.
        searched: The skills that the hook and the server will search.
        ours: The settings that earlier runs added.
        for_project: Whether only this project's settings may be changed.
    """
    if host not in _PLANNERS:
        return Trim(0, 0, {}, [f"{host} has no setting that shortens its listing of skills, so that stays as it is."])
    everything = FolderProvider(scopes=SCOPES, host=host)
    skills = [skill for skill in _usable(everything) if everything.is_seen_by_host(skill)]
    locations = searched.scan().stat_keys
    listed = _Listed(skills, [skill for skill in skills if str(skill.path) in locations])
    return _PLANNERS[host](listed, ours, for_project)


def settings_file(host: str, project: Path | None) -> Path | None:
    """Where the trim is written. It depends on this user's skills and habits, so it is never a team's file."""
    if host == CLAUDE_CODE:
        return project / ".claude" / "settings.local.json" if project else in_home(".claude/settings.json")
    return in_home(".codex/config.toml") if host == CODEX and not project else None


def _trim_claude(listed: _Listed, ours: Settings, for_project: bool) -> Trim:
    """`name-only` drops a skill's description, and the model can still invoke it."""
    added = ours.get("skillOverrides", {})
    overrides = ClaudeSettings(ClaudeSettings.files(project_levels(), with_user=True)).merged("skillOverrides")
    own = {name: state for name, state in overrides.items() if added.get(name) != state}
    full = _claude_size(listed.skills, own)
    notes, unsearched = [], {each.name for each in listed.skills} - {each.name for each in listed.searchable}
    added = {name: state for name, state in added.items() if name not in unsearched}
    if full > SHORT_LISTING_CHARS:
        free = [
            skill.name
            for skill in listed.searchable
            if skill.scope != "plugin" and skill.name not in own and str(skill.frontmatter.get("name")) not in own
        ]
        most_used = _most_used(free)
        added = {name: NAME_ONLY for name in [*added, *free] if name not in most_used}
        notes.append(f"{len(free) - len(most_used):,} skills are listed by name only, and can be used as before.")
        if most_used:
            notes.append(f"The most used keep their descriptions: {', '.join(most_used)}.")
        if plugins := [skill for skill in listed.skills if skill.scope == "plugin"]:
            size = _claude_size(plugins, {})
            notes.append(f"No setting trims the skills of plugins, which take up to {size:,} characters.")
    names_alone = sum(len(f"- {skill.name}\n") for skill in listed.skills)
    sizes = (full, _claude_size(listed.skills, added | own))
    before, after = (max(names_alone, min(size, CLAUDE_LISTING_CHARS)) for size in sizes)
    return Trim(before, after, {"skillOverrides": added}, notes)


def _claude_size(skills: Iterable[Skill], overrides: dict[str, Any]) -> int:
    size = 0
    for skill in skills:
        text = " - ".join(filter(None, [skill.description, skill.when_to_use]))[:CLAUDE_DESCRIPTION_CHARS]
        is_name_only = overrides.get(skill.name) == NAME_ONLY and skill.scope != "plugin"
        size += len(f"- {skill.name}\n" if is_name_only else f"- {skill.name}: {text}\n")
    return size


def _trim_codex(listed: _Listed, ours: Settings, for_project: bool) -> Trim:
    """Codex has no setting for one skill's line. Without its listing, `$name`, the hook and the server still work."""
    settings = CodexSettings(CodexSettings.files(project_levels(), with_user=True))
    with_text = settings.merged("features").get("omit_skill_descriptions") is False
    lines = (
        f"- {each.name}: {each.description * with_text}(file: r1/{each.name}/SKILL.md)\n" for each in listed.skills
    )
    size = min(sum(map(len, lines)), CODEX_LISTING_CHARS)
    chosen = None if ours.get("skills") else settings.merged("skills").get("include_instructions")
    if chosen is False:
        return Trim(0, 0, {}, ["Codex's listing is already off in your settings."])
    if size <= SHORT_LISTING_CHARS and not ours.get("skills"):
        return Trim(size, size, {}, [])
    if chosen:
        reason = "you have set skills.include_instructions"
    elif for_project:
        reason = "the project's config.toml is the whole team's; run setup without --project"
    elif len(listed.searchable) < len(listed.skills):
        reason = "--root or --scope leaves out skills that the model would then not find"
    else:
        note = "Codex cannot trim one skill's line, so its listing is off. Every skill stays on: the model searches"
        dropped: Settings = {"skills": {"include_instructions": False}, "": dict(CODEX_STARTUP_WAIT)}
        return Trim(size, 0, dropped, [f"{note}, and $name works as before."])
    return Trim(size, size, {}, [f"Codex can only drop its listing whole, and that was not done: {reason}."])


_PLANNERS: dict[str, Callable[[_Listed, Settings, bool], Trim]] = {CLAUDE_CODE: _trim_claude, CODEX: _trim_codex}


def _usable(folders: FolderProvider) -> list[Skill]:
    """The skills that win their names and are not switched off. It reads the files, so that --print needs no index."""
    skills = {}
    for location in folders.scan().stat_keys:
        with suppress(SkillFileError):
            if reading := folders.read(location):
                skills[location] = reading.skill
    winners, _ = settle_clashes((location, skill.name, skill.digest) for location, skill in skills.items())
    return [skills[location] for location in winners if not skills[location].hidden]


def _most_used(names: list[str]) -> list[str]:
    """By our usage log or Claude Code's own counts, whichever is higher."""
    logged, counted = Counter[str](), Counter[str]()
    with suppress(StateError):
        logged.update({skill["name"]: skill["loaded"] for skill in UsageLog().stats()["skills"]})
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # its format is not documented
        usage = json.loads(in_home(HOSTS[CLAUDE_CODE].servers_files[0]).read_bytes())["skillUsage"]
        counted.update({name: int(row["usageCount"]) for name, row in usage.items()})
    uses = logged | counted
    return sorted(filter(uses.get, names), key=lambda name: (-uses[name], name))[:MOST_USED]
