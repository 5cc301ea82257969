"""The `stats` command."""

import argparse
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from skillsearch.cli.options import PROJECT, Run, add_json_option, add_service_options, open_service
from skillsearch.cli.output import say, say_json, say_text
from skillsearch.loading.hosts import PROJECT_FOLDERS
from skillsearch.skill import Skill
from skillsearch.state.usage import UsageLog, UsageStats


def stats_command(parser: argparse.ArgumentParser) -> Run:
    add_service_options(parser, PROJECT)
    add_json_option(parser)
    return _stats


def _stats(options: argparse.Namespace) -> int:
    with open_service(options, embedder=None) as service:
        stats = _read_stats(options.root or (), service.visible)
    if options.json:
        say_json(stats)
        return 0
    say(f"Turns routed in this project: {stats['turns']:,}")
    if stats["skills"]:
        say_text("\noffered  loaded  load rate  success rate  skill")
    for skill in stats["skills"]:
        load, success = ("-" if rate is None else f"{rate:.0%}" for rate in (skill["load_rate"], skill["success_rate"]))
        say(f"{skill['offered']:>7,}  {skill['loaded']:>6,}  {load:>9}  {success:>12}  {skill['name']}")
    if never := stats["never_used"]:
        say_text(f"\nNever used ({len(never):,}):")
        say_text(textwrap.fill(", ".join(never), 100, break_on_hyphens=False, break_long_words=False))
    return 0


def _read_stats(roots: Sequence[str], skills: Mapping[str, Skill]) -> UsageStats:
    """Those of the project that holds a named root. If nothing was logged there, those of the working folder's."""
    for project in [*map(_project_of, roots), None]:
        stats = UsageLog(project).stats(skills)
        if stats["turns"] or stats["skills"]:
            break
    # Claude Code knows a skill by its folder's name, so that is the name in the log.
    loaded = {skill["name"] for skill in stats["skills"] if skill["loaded"]} - skills.keys()
    folders = {name: path.parent.name for name in stats["never_used"] if (path := skills[name].path)}
    stats["never_used"] = [name for name in stats["never_used"] if folders.get(name) not in loaded]
    return stats


def _project_of(root: str) -> Path:
    folder = Path(root).expanduser().absolute()
    return folder.parents[1] if f"{folder.parent.name}/{folder.name}" in PROJECT_FOLDERS else folder
